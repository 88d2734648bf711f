"""The methods' sentences on each agent's algorithm and hyperparameters."""

from collections.abc import Iterator

from seedbed.analysis.findings import Findings
from seedbed.config.algorithms import ALGORITHMS, base_algo, display_name
from seedbed.config.spec import RunSpec
from seedbed.reporting.settings import NOT_SET, agent_settings, hyperparameters
from seedbed.reporting.wording import joined

# Other sentences give these, or a paper would not.
_UNSAID = ("algo", "steps", "init_from", "engine", "device")
_MOST_AGENTS = 12
_MOST_VALUES = 6
_SEE_TABLE = "the table of settings"


def on_settings(findings: Findings) -> Iterator[str]:
    """A sentence for each entry of `agents`, so that a sweep gets one in all."""
    specs_by_entry: dict[str, list[RunSpec]] = {}
    for (env, agent), specs in findings.provenance.specs.items():
        if env not in findings.games and not specs[0].is_fixed:
            entry = findings.sweep_points[agent].entry if agent in findings.sweep_points else agent
            specs_by_entry.setdefault(entry, []).extend(specs)
    if len(specs_by_entry) > _MOST_AGENTS:
        yield f"Each agent's hyperparameters are in {_SEE_TABLE}."
        return
    sweeps = {point.entry for point in findings.sweep_points.values()}
    for entry, specs in specs_by_entry.items():
        yield _sentence(findings.label(entry), specs, is_sweep=entry in sweeps)
    if specs_by_entry:
        yield "Hyperparameters that are not named here had the algorithm's defaults."


def _sentence(name: str, specs: list[RunSpec], is_sweep: bool) -> str:
    algorithms = list(dict.fromkeys(_class_name(spec.algo) for spec in specs))
    text = f"The agent {name} used {' or '.join(algorithms)}"
    if len(algorithms) > 1:
        return f"{text}, with the hyperparameters in {_SEE_TABLE}."
    values_by_key = _changed_settings(specs)
    shared = [f"{key} = {values[0]}" for key, values in values_by_key.items() if len(values) == 1]
    varied = [f"{key} ({_values_text(values)})" for key, values in values_by_key.items() if len(values) > 1]
    if shared:
        text += f" with {joined(shared, most=len(shared))}"
    if varied:
        between = "its variants or environments" if is_sweep else "environments"
        text += f"; {joined(varied, most=len(varied))} varied between {between}"
    return f"{text}."


def _class_name(algo: str) -> str:
    """Such as "MaskablePPO". An algorithm of the user's keeps its import path."""
    if algo in ALGORITHMS:
        return display_name(algo)
    if base := base_algo(algo):
        return f"{algo} (a subclass of {display_name(base)})"
    return algo


def _changed_settings(specs: list[RunSpec]) -> dict[str, list[str]]:
    """The distinct values of each setting that some run has off its default. The specs share their algorithm."""
    algo = specs[0].algo
    plain = RunSpec(base_algo(algo) or algo)
    known = hyperparameters(plain)
    if algo not in ALGORITHMS:
        # A reader cannot look up the defaults of a subclass, so all that it has are named.
        known = {key: NOT_SET if text == NOT_SET else "" for key, text in known.items()}
    changed = {}
    for describe, defaults in ((hyperparameters, known), (agent_settings, agent_settings(plain))):
        of_each = [describe(spec) for spec in specs]
        for key in dict.fromkeys(key for settings in of_each for key in settings):
            values = list(dict.fromkeys(settings.get(key, "the default") for settings in of_each))
            if key not in _UNSAID and values != [defaults.get(key, NOT_SET)]:
                changed[key] = values
    return changed


def _values_text(values: list[str]) -> str:
    if len(values) > _MOST_VALUES:
        return f"{len(values)} values, in {_SEE_TABLE}"
    return f"{', '.join(values[:-1])} or {values[-1]}"

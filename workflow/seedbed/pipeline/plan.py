"""Turns an experiment into the list of its runs. Planning writes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import seedbed
from seedbed.config.experiment import Experiment, Pairing, errors_in, swept_text
from seedbed.config.spec import RunSpec, split_call
from seedbed.config.validation import ConfigError, check_names
from seedbed.errors import suggest
from seedbed.names import run_path
from seedbed.pipeline.layout import RESULTS_FORMAT, Layout
from seedbed.store.fingerprint import digest, file_reference, fingerprint, model_reference, with_code_hash
from seedbed.store.run import RunOptions, StoredRun
from seedbed.store.user_code import is_installed

FINAL = "final"


@dataclass
class PlannedRun:
    env: str
    agent: str
    seed: int | str
    # What merge_events reads: {"stored": folder} or {"files": ...}.
    source: dict[str, Any]
    spec: RunSpec | None = None
    options: RunOptions | None = None
    pairing: Pairing | None = None
    # The final evaluation, and then each test as "test/NAME".
    requests: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.path = run_path(self.env, self.agent, self.seed)

    @property
    def stored(self) -> StoredRun:
        return StoredRun(Path(self.source["stored"]))


@dataclass
class Plan:
    experiment: Experiment
    runs: list[PlannedRun] = field(default_factory=list)
    imported_scores: list[dict[str, Any]] = field(default_factory=list)
    # By "<game>/seed-<n>".
    games: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def layout(self) -> Layout:
        return Layout(self.experiment.folder)

    @property
    def trained(self) -> list[PlannedRun]:
        return [run for run in self.runs if run.spec is not None]

    def names(self, kind: str) -> list[str]:
        """The envs or the agents, in the order to show them."""
        found = dict.fromkeys(
            [*(getattr(run, kind) for run in self.runs), *(row[kind] for row in self.imported_scores)]
        )
        listed = self.experiment.config.envs if kind == "env" else []
        return [
            name for name in dict.fromkeys([*self.experiment.config.analysis.order, *listed, *found]) if name in found
        ]

    def description(self) -> dict[str, Any]:
        """All that the steps after the single runs need."""
        config = self.experiment.config
        return {
            "format": RESULTS_FORMAT,
            "seedbed": seedbed.__version__,
            "name": config.name,
            "folder": str(self.layout.folder),
            "store": str(self.experiment.store),
            "analysis": config.analysis.model_dump(),
            "video": config.video,
            "envs": {
                name: config.envs[name].model_dump(include={"threshold", "score_range"}) if name in config.envs else {}
                for name in self.names("env")
            },
            "agents": self.names("agent"),
            "swept": {
                each.agent_name: {"family": each.entry, "values": {k: swept_text(v) for k, v in each.swept.items()}}
                for each in self.experiment.pairings
                if each.swept
            },
            "runs": [
                {"env": run.env, "agent": run.agent, "seed": run.seed, "path": run.path}
                | {"requests": run.requests, "source": digest(run.source)}
                for run in self.runs
            ],
            "imported_scores": self.imported_scores,
            "games": {
                path: {"name": game["name"], "seed": game["seed"], "rounds": config.games[game["name"]].rounds}
                | {"plan": digest(game)}
                for path, game in self.games.items()
            },
            "warnings": self.warnings,
        }


def plan_experiment(experiment: Experiment) -> Plan:
    plan = Plan(experiment, warnings=list(experiment.warnings))
    config = experiment.config
    with errors_in(experiment.source):
        for pairing in experiment.pairings:
            plan.runs += _trained_runs(experiment, pairing)
        _warn_of_twins(plan)
        if config.imports:
            from seedbed.pipeline.plan_imports import add_imports

            add_imports(plan)
        if config.games:
            from seedbed.pipeline.plan_games import add_games

            add_games(plan)
        check_names("envs", [*plan.names("env"), *config.games], reserved="all")
        check_names("agents", plan.names("agent"))
        if (baseline := config.analysis.baseline) and baseline not in plan.names("agent"):
            raise ConfigError(f"analysis.baseline: {baseline} is no agent. {suggest(baseline, plan.names('agent'))}")
        if config.video and not is_installed("av"):
            plan.warnings.append("video: nothing is recorded without PyAV. Run `pip install av pygame-ce`.")
    return plan


def existing_file(text: str, place: str) -> Path:
    path = Path(text).expanduser()
    if not path.exists():
        raise ConfigError(f"{place}: {text} does not exist. Paths start at the working directory, {Path.cwd()}.")
    return path


def sealed_spec(pairing: Pairing) -> RunSpec:
    """The pairing's spec with the hashes of the user's code and files."""
    for path in [*pairing.spec.import_paths(), *(split_call(call)[0] for call in pairing.settings.writers)]:
        if not is_installed(package := path.partition(".")[0]):
            raise ConfigError(
                f"{pairing.place}: on {pairing.env_name}, {path} needs the package {package}, which is not installed. "
                f"Install it, or put {package}.py beside the config."
            )
    names = [*pairing.env.depends_on, *pairing.settings.depends_on]
    files = [file_reference(existing_file(name, f"{pairing.place}: depends_on")) for name in names]
    return with_code_hash(replace(pairing.spec, depends_on=files))


def run_options(pairing: Pairing, evaluations: list[dict[str, Any]]) -> RunOptions:
    settings = pairing.settings
    workers = settings.n_envs if settings.vec_env == "subprocess" else 1
    return RunOptions(
        env=pairing.env_name,
        agent=pairing.agent_name,
        **settings.checkpoint.model_dump(),
        writers=settings.writers,
        required_fields=settings.required_fields,
        resources={"threads": max(settings.torch_threads, workers)} | settings.resources,
        evaluations=evaluations,
    )


def _requests(pairing: Pairing) -> dict[str, dict[str, Any]]:
    evaluation = pairing.settings.evaluation
    final = {
        "kwargs": {},
        "episodes": evaluation.final_episodes,
        "model": "final",
        "deterministic": evaluation.deterministic,
    }
    tests = {f"test/{name}": final | test.model_dump(exclude_none=True) for name, test in pairing.env.tests.items()}
    return {FINAL: final} | tests


def _trained_runs(experiment: Experiment, pairing: Pairing) -> Iterator[PlannedRun]:
    shared, requests, store = sealed_spec(pairing), _requests(pairing), experiment.store
    options = run_options(pairing, list(requests.values()))
    for seed in pairing.settings.seeds or []:
        spec = replace(shared, seed=seed)
        if template := pairing.settings.init_from:
            start = existing_file(template.replace("{seed}", str(seed)), f"{pairing.place}.init_from")
            spec = replace(spec, init_from=model_reference(start))
        source = {"stored": str(store / fingerprint(spec))}
        yield PlannedRun(pairing.env_name, pairing.agent_name, seed, source, spec, options, pairing, requests)


def _warn_of_twins(plan: Plan) -> None:
    first_with: dict[str, PlannedRun] = {}
    twins: dict[str, None] = {}
    for run in plan.runs:
        first = first_with.setdefault(run.source["stored"], run)
        if first is not run:
            twins[f"{first.agent} on {first.env} and {run.agent} on {run.env}"] = None
    plan.warnings += [f"{pair} have the same settings, so they train once and share their results." for pair in twins]

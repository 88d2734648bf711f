"""Writes an experiment back as a config that leaves nothing implicit, and gives the same runs."""

from typing import Any

import yaml

from seedbed.config.algorithms.defaults import with_defaults
from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.layers import with_derived
from seedbed.config.schema.common import BudgetKeys
from seedbed.runners.registry import runner_for

# Keys that a stored search may have had otherwise, since they decide none of its trials.
_NOT_OF_A_SEARCH = (
    "seeds",
    "evaluation",
    "checkpoint",
    "resources",
    "writers",
    "required_fields",
    "init_from",
    "depends_on",
    "code",
    "save_every",
)


def resolved_config(experiment: Experiment) -> dict[str, Any]:
    """The config with sweeps, ablations, Zoo entries and every default written out."""
    resolved = experiment.config.model_dump()
    # What an env says of the budget is already in the settings of its agents.
    budget_keys = set(BudgetKeys.model_fields)
    resolved["envs"] = {name: env.model_dump(exclude=budget_keys) for name, env in experiment.config.envs.items()}

    by_agent: dict[str, list[Pairing]] = {}
    presets: dict[str, set[str | None]] = {}
    for pairing in experiment.pairings:
        by_agent.setdefault(pairing.agent_name, []).append(pairing)
        presets.setdefault(pairing.env_name, set()).add(pairing.preset)
    for name, taken in presets.items():
        # An agent that preprocesses by itself must not get the preset when this is read back.
        if None not in taken:
            [resolved["envs"][name]["preset"]] = taken
    entries = resolved["agents"]
    resolved["agents"] = {}
    for name, pairings in by_agent.items():
        entry = entries[pairings[0].entry]
        tune = entry["tune"]
        if tune and pairings[0].ablation:
            continue  # Written out, it would search again. So it stays under `ablate` until there is a winner.
        resolved["agents"][name] = _agent_entry({each.env_name: _all_settings(each, bool(tune)) for each in pairings})
        if tune:
            resolved["agents"][name]["tune"] = tune | {"space": tune["space"] or "default"}
            if entry["ablate"]:
                resolved["agents"][name]["ablate"] = entry["ablate"]

    for role in experiment.roles:
        game = resolved["games"][role.env_name]
        game["roles"][role.agent_name] |= _all_settings(role) | {"seeds": None}
    return resolved


def resolved_yaml(experiment: Experiment) -> str:
    """The text of `config.resolved.yaml`."""
    return as_yaml(resolved_config(experiment))


def load_resolved(text: str | bytes) -> Any:
    """Reads that text back. It may be larger than a config that a user writes."""
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def with_winners(text: str, winners: dict[tuple[str, str], dict[str, Any]], full_agents: dict[str, str]) -> str:
    """Replaces each finished search in `config.resolved.yaml` by the settings that won it.

    :param text: that file's content.
    :param winners: the settings by env and agent. An agent keeps its search until all of its envs have some.
    :param full_agents: by agent, for the ablations among the winners.
    """
    resolved = load_resolved(text)
    for name, entry in resolved["agents"].items():
        if all((env, name) in winners for env in entry["only"]):
            # The experiment's seeds may have changed since the search.
            own = {env: entry | entry["per_env"].get(env, {}) for env in entry["only"]}
            by_env = {env: winners[env, name] | {key: own[env].get(key) for key in _NOT_OF_A_SEARCH} for env in own}
            resolved["agents"][name] = _agent_entry({env: _with_all_params(each) for env, each in by_env.items()})
    for name, full_agent in full_agents.items():
        if "tune" not in resolved["agents"][full_agent]:
            by_env = {env: _with_all_params(each) for (env, agent), each in winners.items() if agent == name}
            resolved["agents"][name] = _agent_entry(by_env)
    return as_yaml(resolved)


def as_yaml(config: dict[str, Any]) -> str:
    """Keys of a config as text that reads back to the same values."""
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _all_settings(pairing: Pairing, is_tuned: bool = False) -> dict[str, Any]:
    """A tuned agent's derived defaults stay unset, so that they follow each trial's values."""
    settings = pairing.settings if is_tuned else with_derived(pairing.settings, pairing.place)
    return _with_all_params(settings.model_dump())


def _with_all_params(settings: dict[str, Any]) -> dict[str, Any]:
    runner = runner_for(settings["algo"])
    if own_keys := runner.own_keys.model_fields:
        # SB3's defaults would misstate what it does.
        settings = {key: value for key, value in settings.items() if key in own_keys or runner.takes(key)}
    return settings | {"params": with_defaults(settings["algo"], settings.get("params", {}))}


def _agent_entry(by_env: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """One agent's entry: the settings that all its envs share, and the others under `per_env`."""
    first, *others = by_env.values()
    keys = dict.fromkeys(key for settings in by_env.values() for key in settings)
    differing = [key for key in keys if any(settings.get(key) != first.get(key) for settings in others)]
    shared = {key: value for key, value in first.items() if key not in differing}
    per_env = {}
    if differing:
        per_env = {
            env: {key: settings[key] for key in differing if key in settings} for env, settings in by_env.items()
        }
    return shared | {"only": list(by_env), "per_env": per_env}


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML would leave 3e-4 unquoted, and it would come back as a number.
    quote = "'" if text[:1] in "+-.0123456789" else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, quote)


_Dumper.add_representer(str, _represent_text)

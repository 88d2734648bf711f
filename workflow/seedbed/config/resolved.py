"""Writes an experiment back as a config that leaves nothing implicit, and gives the same runs."""

from typing import Any

import yaml

from seedbed.config.defaults import with_defaults
from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.sections import Budget


def resolved_config(experiment: Experiment) -> dict[str, Any]:
    """The config with sweeps, Zoo entries and every default written out."""
    resolved = experiment.config.model_dump()
    # What an env says of the budget is already in the settings of its agents.
    budget_keys = set(Budget.model_fields)
    resolved["envs"] = {name: env.model_dump(exclude=budget_keys) for name, env in experiment.config.envs.items()}

    by_agent: dict[str, list[Pairing]] = {}
    for pairing in experiment.pairings:
        by_agent.setdefault(pairing.agent_name, []).append(pairing)
    resolved["agents"] = {name: _agent_entry(pairings) for name, pairings in by_agent.items()}

    for role in experiment.roles:
        game = resolved["games"][role.env_name]
        game["roles"][role.agent_name] |= _all_settings(role) | {"seeds": None}
    return resolved


def resolved_yaml(experiment: Experiment) -> str:
    """The text of `config.resolved.yaml`."""
    return yaml.dump(resolved_config(experiment), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _all_settings(pairing: Pairing) -> dict[str, Any]:
    settings = pairing.settings.model_dump()
    return settings | {"params": with_defaults(pairing.spec.algo, settings["params"])}


def _agent_entry(pairings: list[Pairing]) -> dict[str, Any]:
    """One agent's entry: the settings that all its envs share, and the others under `per_env`."""
    by_env = {pairing.env_name: _all_settings(pairing) for pairing in pairings}
    first, *others = by_env.values()
    differing = [key for key in first if any(settings[key] != first[key] for settings in others)]
    shared = {key: value for key, value in first.items() if key not in differing}
    per_env = {}
    if differing:
        per_env = {env: {key: settings[key] for key in differing} for env, settings in by_env.items()}
    return shared | {"only": list(by_env), "per_env": per_env}


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML would leave 3e-4 unquoted, and it would come back as a number.
    quote = "'" if text[:1] in "+-.0123456789" else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, quote)


_Dumper.add_representer(str, _represent_text)

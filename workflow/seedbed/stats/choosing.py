"""Finds the envs, agents and metric that a figure or a table names. An error's text begins with the key."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from seedbed.errors import UserError, suggest
from seedbed.stats.study import EnvSettings, SweepPoint


def chosen_envs(patterns: Sequence[str], envs: Mapping[str, EnvSettings]) -> list[str]:
    """The envs that a paper's entry chooses.

    :param patterns: names or globs of envs or of their sweeps. Without any, all are chosen.
    """
    return _matching("envs", patterns, envs, {env: own.sweep for env, own in envs.items() if own.sweep})


def chosen_agents(patterns: Sequence[str], agents: Collection[str], sweeps: Mapping[str, SweepPoint]) -> list[str]:
    """The agents that a paper's entry chooses.

    :param patterns: names or globs of agents or of their sweeps. Without any, all are chosen.
    :param sweeps: by agent, for those that are in one.
    """
    return _matching("agents", patterns, agents, sweeps)


def _matching(key: str, patterns: Sequence[str], names: Collection[str], sweeps: Mapping[str, SweepPoint]) -> list[str]:
    """In the patterns' order. Each is a name, the entry of a sweep, or a glob. No pattern stands for all names."""
    found = []
    for pattern in patterns:
        matches = [name for name in names if name == pattern]
        matches = matches or [name for name, point in sweeps.items() if point.entry == pattern]
        matches = matches or [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            raise UserError(f"{key}: {pattern} matches none of the experiment's {key}. {suggest(pattern, names)}")
        found += matches
    return list(dict.fromkeys(found or names))


def chosen_metric(name: str | None, metrics: Collection[str]) -> str | None:
    """The metric's name, or None for the score."""
    if name in metrics:
        return name
    if name is None or name == "score":
        return None
    raise UserError(f"metric: the experiment has no metric {name}. {suggest(name, ['score', *metrics])}")

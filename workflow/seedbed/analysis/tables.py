"""The tables that follow from `scores.csv`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from seedbed.analysis.comparisons import difference, holm, improvement
from seedbed.analysis.intervals import ACROSS_ENVS, estimate
from seedbed.analysis.survival import median_time

ALL = "all"
SUMMARY_COLUMNS = ["env", "agent", "statistic", "value", "low", "high", "n", "note"]
COMPARISON_COLUMNS = [
    *("env", "agent", "other", "difference", "low", "high", "p_improvement", "p_value", "p_adjusted"),
    *("p_improvement_low", "p_improvement_high", "note"),
]
THRESHOLD_COLUMNS = ["env", "agent", "n", "reached", "censored", "median_steps", "median_seconds", "note"]


def count_note(counted: int, statuses_left_out: Sequence[str], lacking: str = "a score") -> str:
    """Such as "9 of 10, 1 diverged"; empty when every run counts."""
    words = {"diverged": "diverged", "failed": "failed"} | dict.fromkeys(["finished", "imported"], f"without {lacking}")
    reasons = [words.get(status, "unfinished") for status in statuses_left_out]
    parts = [f"{reasons.count(reason)} {reason}" for reason in sorted(set(reasons))]
    return ", ".join([f"{counted} of {counted + len(reasons)}", *parts]) if parts else ""


def _notes(*parts: str) -> str:
    return "; ".join(filter(None, parts))


@dataclass
class ScoreSets:
    """The finite scores of each agent on each env, in the order of the table."""

    by_env: dict[str, dict[str, np.ndarray]]
    left_out: dict[tuple[str, str], list[str]]
    ranges: Mapping[str, Sequence[float]]
    agents: list[str]

    @classmethod
    def of(cls, scores: pd.DataFrame, ranges: Mapping[str, Sequence[float]], agents: Sequence[str]) -> "ScoreSets":
        sets = cls({}, {}, ranges, list(agents))
        values, statuses = scores["score"].to_numpy(float), scores["status"].to_numpy()
        rows_of: dict[tuple[str, str], list[int]] = {}
        for row, key in enumerate(zip(scores["env"], scores["agent"], strict=True)):
            rows_of.setdefault(key, []).append(row)
        for (env, agent), rows in rows_of.items():
            finite = np.isfinite(values[rows])
            sets.by_env.setdefault(env, {})[agent] = values[rows][finite]
            sets.left_out[env, agent] = list(statuses[rows][~finite])
        return sets

    def scored_agents(self) -> list[str]:
        return [agent for agent in self.agents if any(len(env.get(agent, ())) for env in self.by_env.values())]

    @cached_property
    def shared_envs(self) -> list[str]:
        agents = self.scored_agents()
        ranged = {name: env for name, env in self.by_env.items() if name in self.ranges}
        return [name for name, env in ranged.items() if agents and all(len(env.get(agent, ())) for agent in agents)]

    def count(self, env: str, agent: str) -> tuple[int, str]:
        """The runs that count on an env or across all, and a note on those that do not."""
        envs = self.shared_envs if env == ALL else [env]
        n = sum(len(self.by_env[each][agent]) for each in envs)
        return n, count_note(n, [status for each in envs for status in self.left_out[each, agent]])

    def count_text(self, env: str, agent: str) -> str:
        n, note = self.count(env, agent)
        return f"n = {note or n}"

    def envs_left_out(self) -> str:
        shared = self.shared_envs
        others = [
            f"{env} ({'not scored by every agent' if env in self.ranges else 'no score_range'})"
            for env in self.by_env
            if env not in shared
        ]
        return f"leaves out {', '.join(others)}" if others else ""

    def normalise(self, env: str, values: np.ndarray) -> np.ndarray:
        low, high = self.ranges[env]
        return (values - low) / (high - low)

    def across_envs(self) -> dict[str, list[np.ndarray]]:
        envs = self.shared_envs
        agents = self.scored_agents() if envs else []
        return {agent: [self.normalise(env, self.by_env[env][agent]) for env in envs] for agent in agents}


def summary_table(sets: ScoreSets, interval: str) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = []
    for env, by_agent in sets.by_env.items():
        for agent, values in by_agent.items():
            _, counts = sets.count(env, agent)
            for statistic in ACROSS_ENVS:
                if statistic == "optimality_gap" and env not in sets.ranges:
                    continue
                if not len(values):
                    rows.append((env, agent, statistic, np.nan, np.nan, np.nan, 0, counts))
                    continue
                scaled = sets.normalise(env, values) if statistic == "optimality_gap" else values
                found = estimate([scaled], statistic, interval, across_envs=False)
                rows.append(
                    (env, agent, statistic, found.value, found.low, found.high, len(values), _notes(counts, found.note))
                )
    envs_note = sets.envs_left_out()
    for agent, scores in sets.across_envs().items():
        n, counts = sets.count(ALL, agent)
        for statistic in ACROSS_ENVS:
            found = estimate(scores, statistic, interval)
            rows.append(
                (ALL, agent, statistic, found.value, found.low, found.high, n, _notes(counts, found.note, envs_note))
            )
    return pd.DataFrame(rows, columns=SUMMARY_COLUMNS)


def comparison_table(sets: ScoreSets, interval: str, baseline: str | None) -> pd.DataFrame:
    groups = {env: {agent: [v] for agent, v in by_agent.items() if len(v)} for env, by_agent in sets.by_env.items()}
    rows = []
    for env, scores in (groups | {ALL: sets.across_envs()}).items():
        against_baseline = [(agent, baseline) for agent in scores if agent != baseline and baseline in scores]
        for agent, other in itertools.combinations(scores, 2) if baseline is None else against_baseline:
            gap, p_value = difference(scores[agent], scores[other], interval)
            chance = improvement(scores[agent], scores[other], interval)
            counts = [f"{name}: {note}" for name in (agent, other) if (note := sets.count(env, name)[1])]
            effect = (gap.value, gap.low, gap.high, chance.value)
            rows.append(
                (env, agent, other, *effect, p_value, np.nan, chance.low, chance.high, _notes(*counts, gap.note))
            )
    table = pd.DataFrame(rows, columns=COMPARISON_COLUMNS)
    # The rows across envs reuse the others' data, so they are a family of their own.
    for family in (table["env"] == ALL, table["env"] != ALL):
        table.loc[family, "p_adjusted"] = holm(table.loc[family, "p_value"].to_numpy(float))
    return table


def threshold_times(runs: pd.DataFrame, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Each run's time in `steps` or `seconds`, and whether it is the time of reaching the threshold."""
    reached = runs["reached"].to_numpy(bool)
    times = np.where(reached, runs[f"{unit}_to_threshold"].to_numpy(float), runs[unit].to_numpy(float))
    # A diverged run would never have got there, so it stays at risk for good and cannot flatter the rest.
    return np.where(~reached & (runs["status"] == "diverged").to_numpy(), np.inf, times), reached


def threshold_table(scores: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (env, agent), runs in scores[scores["reached"].notna()].groupby(["env", "agent"], sort=False):
        reached, diverged = int(runs["reached"].sum()), int((runs["status"] == "diverged").sum())
        times = [threshold_times(runs, unit) for unit in ("steps", "seconds")]
        steps, seconds = (np.nan if np.isnan(each[0]).any() else median_time(*each) for each in times)
        note = _notes(
            f"{diverged} diverged" if diverged else "", "fewer than half got there" if np.isnan(steps) else ""
        )
        rows.append((env, agent, len(runs), reached, len(runs) - reached, steps, seconds, note))
    return pd.DataFrame(rows, columns=THRESHOLD_COLUMNS)

"""Final scores by env and agent, and the count of the runs that have none."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.metrics import Scale
from seedbed.status import Status

# Stands in an `env` column for the results across envs.
ALL = "all"


def count_note(counted: int, left_out: Sequence[Status], lacking: str = "a score") -> str:
    """Says how many runs count and why the others do not: "9 of 10, 1 diverged". Empty when every run counts."""
    if not left_out:
        return ""
    reasons = Counter(_why_left_out(status, lacking) for status in left_out)
    parts = [f"{counted} of {counted + len(left_out)}"]
    parts += [f"{count} {reason}" for reason, count in sorted(reasons.items())]
    return ", ".join(parts)


def _why_left_out(status: Status, lacking: str) -> str:
    if status in (Status.DIVERGED, Status.FAILED):
        return str(status)
    if status in (Status.FINISHED, Status.IMPORTED):
        return f"without {lacking}"
    return "unfinished"


class RunCount(NamedTuple):
    """How many runs have a score, and the `count_note` on those that do not."""

    n: int
    note: str


@dataclass
class ScoreSets:
    """The finite scores of each agent on each env, in the order of the table."""

    by_env: dict[str, dict[str, np.ndarray]]
    # The status of each run without a score, by env and agent.
    left_out: dict[tuple[str, str], list[Status]]
    # By env.
    scales: Mapping[str, Scale]
    agents: list[str]
    # The entry of `agents` that each agent of a sweep comes from.
    sweeps: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The range of each env that has one."""
        return {env: scale.range for env, scale in self.scales.items() if scale.range}

    @classmethod
    def of(cls, scores: pd.DataFrame, scales: Mapping[str, Scale], agents: Sequence[str]) -> "ScoreSets":
        """Groups a table with the columns `env`, `agent`, `score` and `status`."""
        values = scores["score"].to_numpy(float)
        statuses = scores["status"].to_numpy()
        rows_by_group: dict[tuple[str, str], list[int]] = {}
        for row, group in enumerate(zip(scores["env"], scores["agent"], strict=True)):
            rows_by_group.setdefault(group, []).append(row)
        sets = cls(by_env={}, left_out={}, scales=scales, agents=list(agents))
        for (env, agent), rows in rows_by_group.items():
            finite = np.isfinite(values[rows])
            sets.by_env.setdefault(env, {})[agent] = values[rows][finite]
            sets.left_out[env, agent] = [Status(status) for status in statuses[rows][~finite]]
        return sets

    def has_scores(self, env: str, agent: str) -> bool:
        """Whether at least one run of the agent on the env has a score."""
        return len(self.by_env.get(env, {}).get(agent, ())) > 0

    def scored_agents(self) -> list[str]:
        """The agents that have a score on some env."""
        return [agent for agent in self.agents if any(self.has_scores(env, agent) for env in self.by_env)]

    @cached_property
    def shared_envs(self) -> list[str]:
        """The envs that results across envs cover: those with a `score_range`, and scores of every scored agent."""
        agents = self.scored_agents()
        if not agents:
            return []
        with_range = [env for env in self.by_env if env in self.ranges]
        return [env for env in with_range if all(self.has_scores(env, agent) for agent in agents)]

    def count(self, env: str, agent: str) -> RunCount:
        """Counts an agent's runs on an env, or across envs for `ALL`."""
        envs = self.shared_envs if env == ALL else [env]
        n = 0
        left_out = []
        for name in envs:
            n += len(self.by_env[name][agent])
            left_out += self.left_out[name, agent]
        return RunCount(n, count_note(n, left_out))

    def count_text(self, env: str, agent: str) -> str:
        """The count as a label shows it: "n = 10", or "n = 9 of 10, 1 diverged"."""
        count = self.count(env, agent)
        return f"n = {count.note or count.n}"

    def envs_left_out(self) -> str:
        """Names the envs that results across envs leave out, and why. Empty if there are none."""
        parts = []
        for env in self.by_env:
            if env not in self.ranges:
                parts.append(f"{env} (no score_range)")
            elif env not in self.shared_envs:
                parts.append(f"{env} (not scored by every agent)")
        if not parts:
            return ""
        return f"leaves out {', '.join(parts)}"

    def normalise(self, env: str, values: np.ndarray) -> np.ndarray:
        """Maps values linearly so that the env's `score_range` becomes 0 to 1."""
        return self.scales[env].normalise(values)

    def across_envs(self) -> dict[str, list[np.ndarray]]:
        """Each scored agent's normalised scores on each of the shared envs."""
        if not self.shared_envs:
            return {}
        return {
            agent: [self.normalise(env, self.by_env[env][agent]) for env in self.shared_envs]
            for agent in self.scored_agents()
        }

"""Final scores by env and agent, and the counts of the runs that diverged or have none."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.config.ablations import Ablation
from seedbed.metrics import Scale
from seedbed.stats.grouping import grouped
from seedbed.stats.inference.bounds import EnvSample, ObservedRange
from seedbed.stats.runs.comparability import Mismatch, TrainingFacts, mismatch
from seedbed.status import Status

# Stands in an `env` column for the results across envs.
ALL = "all"


def _why_left_out(status: Status, lacking: str, is_live: bool) -> str:
    if status in (Status.DIVERGED, Status.FAILED):
        return str(status)
    if status in (Status.FINISHED, Status.IMPORTED):
        return f"without {lacking}"
    return "to come" if is_live else "unfinished"  # On the live page, those that count may be unfinished too.


class RunCount(NamedTuple):
    """How many runs have a score, and what a label says in place of that number.

    `note` is "10, 7 diverged" or "9 of 10, 1 failed". It is empty if every run counts and none diverged.
    """

    n: int
    note: str
    # Of the n, those that count at the floor.
    diverged: int = 0
    left_out: int = 0

    @classmethod
    def of(
        cls, n: int, diverged: int, left_out: Sequence[Status], lacking: str = "a score", is_live: bool = False
    ) -> "RunCount":
        """:param lacking: what a run that has ended well and is left out does not have."""
        note = ""
        if left_out:
            reasons = Counter(_why_left_out(status, lacking, is_live) for status in left_out)
            note = ", ".join([f"{n} of {n + len(left_out)}", *(f"{reasons[why]} {why}" for why in sorted(reasons))])
            if diverged:
                note += f"; {diverged} of the {n} diverged"
        elif diverged:
            note = f"{n}, {diverged} diverged"
        return cls(n, note, diverged, len(left_out))

    @property
    def remark(self) -> str:
        """The note as a table gives it."""
        if self.diverged and not self.left_out:
            return f"n = {self.note}"
        return self.note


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
    # By agent.
    ablations: Mapping[str, Ablation] = field(default_factory=dict)
    # By env and agent: which of the scores in `by_env` stand for a diverged run.
    diverged: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    # By env: what a diverged run counts as, and the best score of any run. They outlast a selection of agents.
    floors: Mapping[str, float] = field(default_factory=dict)
    best_scores: dict[str, float] = field(default_factory=dict)
    # By env and agent, for fixed policies: the episodes behind each score.
    fixed_episodes: Mapping[tuple[str, str], int] = field(default_factory=dict)
    training: Mapping[tuple[str, str], TrainingFacts] = field(default_factory=dict)
    # By env: how the values were reduced over an episode, if they come from a key of `info`.
    reductions: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The range of each env that has one."""
        return {env: scale.range for env, scale in self.scales.items() if scale.range}

    @classmethod
    def of(
        cls, scores: pd.DataFrame, scales: Mapping[str, Scale], agents: Sequence[str], floors: Mapping[str, float]
    ) -> "ScoreSets":
        """Groups a table with the columns `env`, `agent`, `score` and `status`.

        :param floors: for each env that has a score. Diverged runs must have it as their score already.
        """
        values = scores["score"].to_numpy(float)
        statuses = scores["status"].to_numpy()
        groups = zip(scores["env"], scores["agent"], strict=True)
        sets = cls(by_env={}, left_out={}, scales=scales, agents=list(agents), floors=floors)
        for (env, agent), rows in grouped((group, row) for row, group in enumerate(groups)).items():
            finite = np.isfinite(values[rows])
            sets.by_env.setdefault(env, {})[agent] = values[rows][finite]
            sets.diverged[env, agent] = statuses[rows][finite] == Status.DIVERGED
            sets.left_out[env, agent] = [Status(status) for status in statuses[rows][~finite]]
        for env, by_agent in sets.by_env.items():
            scale = scales.get(env, Scale())
            if len(merits := scale.sign * np.concatenate(list(by_agent.values()))):
                sets.best_scores[env] = float(scale.sign * merits.max())
        return sets

    def has_scores(self, env: str, agent: str) -> bool:
        """Whether at least one run of the agent on the env has a score."""
        return len(self.by_env.get(env, {}).get(agent, ())) > 0

    def scored_agents(self) -> list[str]:
        """The agents that have a score on some env."""
        return [agent for agent in self.agents if any(self.has_scores(env, agent) for env in self.by_env)]

    @cached_property
    def shared_envs(self) -> list[str]:
        """The envs that results across envs cover: the most with a `score_range` that two agents were scored on.

        An agent that lacks one of them is left out, so that it takes nothing from the others.
        """
        with_range = [env for env in self.by_env if env in self.ranges]
        own = Counter(tuple(env for env in with_range if self.has_scores(env, agent)) for agent in self.agents)
        shared = [list(envs) for envs, agents in own.items() if agents > 1]
        shared += [[env for env in first if env in second] for first, second in combinations(own, 2)]
        of_two = max(shared, key=len, default=[])
        of_one = max((list(envs) for envs in own), key=len, default=[])
        return of_two if len(of_two) >= min(2, len(of_one)) else of_one

    def sign_on(self, env: str) -> int:
        """Times this, a larger value is a better one. Across envs it always is, since values are normalised."""
        return 1 if env == ALL else self.scales[env].sign

    def envs_of(self, env: str) -> list[str]:
        """The envs behind a row of a table."""
        return self.shared_envs if env == ALL else [env]

    def scores_of(self, env: str, agent: str) -> list[np.ndarray]:
        """An agent's scores on each of `envs_of(env)`. They are normalised for `ALL`."""
        if env == ALL:
            return [self.normalise(name, self.by_env[name][agent]) for name in self.shared_envs]
        return [self.by_env[env][agent]]

    def samples_of(self, env: str, agent: str) -> list[EnvSample]:
        """What `scores_of` gives, with all that its intervals need."""
        samples = []
        for name in self.envs_of(env):
            seen = ObservedRange(self.floors[name], self.best_scores[name])
            episodes = self.fixed_episodes.get((name, agent))
            sample = EnvSample(self.by_env[name][agent], self.scales[name], seen, episodes)
            samples.append(sample.normalised() if env == ALL else sample)
        return samples

    def mismatch(self, env: str, agent: str, other: str) -> Mismatch | None:
        """Why two agents' scores do not compare on an env, or on one of those behind `ALL`."""
        for name in self.envs_of(env):
            if found := mismatch(*(self.training.get((name, each), TrainingFacts()) for each in (agent, other))):
                return found
        return None

    def survivors_of(self, env: str, agent: str) -> list[EnvSample]:
        """Like `samples_of`, without the diverged runs."""
        samples = zip(self.envs_of(env), self.samples_of(env, agent), strict=True)
        return [sample._replace(values=sample.values[~self.diverged[name, agent]]) for name, sample in samples]

    def ranking_values(self, env: str, agent: str) -> list[np.ndarray]:
        """Like `scores_of`, for ranking runs: the larger is the better, and a diverged run is below all others."""
        return [
            np.where(self.diverged[name, agent], -np.inf, self.scales[name].sign * self.by_env[name][agent])
            for name in self.envs_of(env)
        ]

    def agents_on(self, env: str) -> list[str]:
        """The agents that have scores on an env, or across envs for `ALL`."""
        if env == ALL:
            envs = self.shared_envs
            return [agent for agent in self.agents if envs and all(self.has_scores(each, agent) for each in envs)]
        return [agent for agent in self.by_env[env] if self.has_scores(env, agent)]

    def agents_left_out(self) -> list[str]:
        """The agents with scores that the results across envs lack."""
        pooled = set(self.agents_on(ALL))
        return [agent for agent in self.scored_agents() if pooled and agent not in pooled]

    def count(self, env: str, agent: str) -> RunCount:
        """Counts an agent's runs on an env, or across envs for `ALL`."""
        n = 0
        diverged = 0
        left_out = []
        for name in self.envs_of(env):
            n += len(self.by_env[name][agent])
            diverged += int(self.diverged[name, agent].sum())
            left_out += self.left_out[name, agent]
        return RunCount.of(n, diverged, left_out)

    def count_text(self, env: str, agent: str) -> str:
        """The count as a label shows it: "n = 10", "n = 10, 7 diverged", or "n = 9 of 10, 1 failed"."""
        count = self.count(env, agent)
        return f"n = {count.note or count.n}"

    def envs_left_out(self) -> str:
        """Names the envs that results across envs leave out, and why. Empty if there are none."""
        parts = []
        for env in self.by_env:
            if env not in self.ranges:
                parts.append(f"{env} (no score_range)")
            elif env not in self.shared_envs:
                parts.append(f"{env} (scored by too few agents)")
        if not parts:
            return ""
        return f"leaves out {', '.join(parts)}"

    def normalise(self, env: str, values: np.ndarray) -> np.ndarray:
        """Maps values linearly so that the env's `score_range` becomes 0 to 1."""
        return self.scales[env].normalise(values)

    def across_envs(self) -> dict[str, list[np.ndarray]]:
        """Each pooled agent's normalised scores on each of the shared envs."""
        return {agent: self.scores_of(ALL, agent) for agent in self.agents_on(ALL)}

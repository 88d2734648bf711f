"""How often `decide` is wrong and how many seeds it takes, beside a plain test at each analysis or the last alone.

Analyses come at 5, 10 ... 30 seeds, and the floor is 0. Scores are normal, near 0.6 with an SD of 0.15. In rows with
failures, a failed run scores 0 and the others have an SD of 0.04, which is the harder case. Without `bounds`, untrained
policies score 0 with an SD of 0.04. In the `equivalent` rows, the true gap equals the margin. All three methods split
the 5% over pairs and envs.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy import stats

from common import print_header, print_row
from seedbed.metrics import Scale
from seedbed.stats.inference.decisions import PairDecision, Verdict
from seedbed.stats.inference.sequential import interim_analysis

SEED_COUNTS = (5, 10, 15, 20, 25, 30)
ALPHA = 0.05
FLOORED = Scale(low=0.0)
CLAIMS = (Verdict.BETTER, Verdict.WORSE)


@dataclass(frozen=True)
class Agent:
    """Scores with this overall mean. A failed run scores 0, and the others are normal."""

    mean: float = 0.6
    sd: float = 0.15
    failures: float = 0.0

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        scores = generator.normal(self.mean / (1 - self.failures), self.sd, shape)
        return np.where(generator.random(shape) < self.failures, 0.0, scores)


@dataclass(frozen=True)
class Case:
    """A trial counts if any pair on any env ends with one of the `counted` verdicts."""

    name: str
    agents: tuple[Agent, ...]
    counted: tuple[Verdict, ...] = CLAIMS
    envs: int = 1
    margin: float | None = None
    # Without `bounds`, the floor is the worst of the final scores and of the untrained policies', if those are known.
    scale: Scale = FLOORED
    untrained: Agent | None = None

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.agents)), 2))

    @property
    def alpha(self) -> float:
        """One pair's share."""
        return ALPHA / (len(self.pairs) * self.envs)


def false_equivalence(name: str, first: Agent, second: Agent) -> Case:
    """The margin is the true gap."""
    return Case(name, (first, second), (Verdict.EQUIVALENT,), margin=abs(first.mean - second.mean))


# A small spread is the hard case: a few seeds without a failure then look like a clear lead.
STEADY = Agent(sd=0.04)
FLAKY = Agent(sd=0.04, failures=0.15)
# An untrained policy scores about as a failed run does.
UNTRAINED = Agent(mean=0.0, sd=0.04)

FALSE_CLAIMS = (
    Case("2 equal agents", (Agent(),) * 2),
    Case("5 equal agents", (Agent(),) * 5),
    Case("2 equal agents on 3 envs", (Agent(),) * 2, envs=3),
    Case("5 equal agents on 3 envs", (Agent(),) * 5, envs=3),
    Case("Equal means, one agent fails 15% of runs", (STEADY, FLAKY)),
    Case("… without `bounds`", (STEADY, FLAKY), scale=Scale(), untrained=UNTRAINED),
    Case("… and untrained policies score 0.3", (STEADY, FLAKY), scale=Scale(), untrained=replace(UNTRAINED, mean=0.3)),
    Case("… and no untrained score is known", (STEADY, FLAKY), scale=Scale()),
    Case("… with `bounds`, and an SD of 0.15", (Agent(), Agent(failures=0.15))),
    Case("Equal means, one agent fails 5% of runs", (STEADY, replace(FLAKY, failures=0.05))),
    false_equivalence("`equivalent`, at a gap of 1 SD", Agent(0.75), Agent()),
    false_equivalence("`equivalent`, where 15% of failed runs make the gap", STEADY, replace(FLAKY, mean=0.51)),
    false_equivalence("… and that agent leads without them", replace(STEADY, mean=0.57), replace(FLAKY, mean=0.51)),
    false_equivalence("… and it trails a noisy agent without them", Agent(0.66, 0.1), replace(FLAKY, mean=0.51)),
    false_equivalence("`equivalent`, where 5% of failed runs make the gap", STEADY, Agent(0.57, STEADY.sd, 0.05)),
)
TRUE_CLAIMS = (
    Case("Gap of 1 SD", (Agent(0.75), Agent()), (Verdict.BETTER,)),
    Case("Gap of 2 SD", (Agent(0.9), Agent()), (Verdict.BETTER,)),
    Case(
        "Gap of 1 SD, without `bounds`", (Agent(0.75), Agent()), (Verdict.BETTER,), scale=Scale(), untrained=UNTRAINED
    ),
    Case("Gap of 2 SD, without `bounds`", (Agent(0.9), Agent()), (Verdict.BETTER,), scale=Scale(), untrained=UNTRAINED),
    Case("… and no untrained score is known", (Agent(0.9), Agent()), (Verdict.BETTER,), scale=Scale()),
    Case("Equal agents, margin of 1 SD", (Agent(),) * 2, (Verdict.EQUIVALENT,), margin=0.15),
)


@dataclass(frozen=True)
class Endings:
    """Of each pair, with shape (trials, envs, pairs): whether its verdict is a counted one, and its seeds."""

    counted: np.ndarray
    seeds: np.ndarray

    @classmethod
    def empty(cls, case: Case, trials: int) -> "Endings":
        shape = (trials, case.envs, len(case.pairs))
        return cls(np.zeros(shape, dtype=bool), np.zeros(shape, dtype=int))

    @property
    def rate(self) -> float:
        return float(self.counted.any(axis=(1, 2)).mean())


def decide(case: Case, scores: np.ndarray) -> Endings:
    """`scores` has the shape (agents, trials, envs, seeds)."""
    trials = scores.shape[1]
    endings = Endings.empty(case, trials)
    fresh = [PairDecision("env", str(a), str(b), Verdict.UNDECIDED, 0, None, None, None) for a, b in case.pairs]
    worst_so_far = None
    if case.untrained:
        untrained = case.untrained.draw(np.random.default_rng(1), scores.shape)
        worst_so_far = np.minimum.accumulate(np.minimum(scores, untrained).min(axis=0), axis=-1)
    for trial, env in np.ndindex(trials, case.envs):
        by_agent = {str(agent): values for agent, values in enumerate(scores[:, trial, env])}
        pairs = fresh
        for index, n in enumerate(SEED_COUNTS):
            floor = case.scale.floor
            if worst_so_far is not None:
                floor = case.scale.floor_given([worst_so_far[trial, env, n - 1]])
            pairs = interim_analysis(
                "env", pairs, by_agent, SEED_COUNTS, index, case.alpha, case.scale, case.margin, floor
            )
            if all(pair.verdict != Verdict.UNDECIDED for pair in pairs):
                break
        endings.counted[trial, env] = [pair.verdict in case.counted for pair in pairs]
        endings.seeds[trial, env] = [pair.n for pair in pairs]
    return endings


def plain_test(case: Case, scores: np.ndarray, seed_counts: tuple[int, ...]) -> Endings:
    """SciPy's Welch interval at the pair's whole share of alpha, until it gives a verdict."""
    endings = Endings.empty(case, scores.shape[1])
    for place, (agent, other) in enumerate(case.pairs):
        verdicts = np.full(scores.shape[1:3], Verdict.UNDECIDED, dtype=object)
        for n in seed_counts:
            test = stats.ttest_ind(scores[agent, ..., :n], scores[other, ..., :n], axis=-1, equal_var=False)
            low, high = test.confidence_interval(1 - case.alpha)
            is_open = verdicts == Verdict.UNDECIDED
            endings.seeds[is_open, place] = n
            verdicts[is_open & (low > 0)] = Verdict.BETTER
            verdicts[is_open & (high < 0)] = Verdict.WORSE
            if case.margin is not None:
                verdicts[is_open & (low >= -case.margin) & (high <= case.margin)] = Verdict.EQUIVALENT
        endings.counted[..., place] = np.isin(verdicts, case.counted)
    return endings


def print_table(title: str, cases: tuple[Case, ...], trials: int, cell: Callable[[Endings], str]) -> None:
    print_header(title, "`decide`", "Plain test at each analysis", "Always 30 seeds")
    for case in cases:
        generator = np.random.default_rng(0)
        scores = np.array([agent.draw(generator, (trials, case.envs, SEED_COUNTS[-1])) for agent in case.agents])
        methods = [
            decide(case, scores),
            plain_test(case, scores, SEED_COUNTS),
            plain_test(case, scores, SEED_COUNTS[-1:]),
        ]
        print_row(case.name, *map(cell, methods))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20_000)
    trials = parser.parse_args().trials
    print_table("False claims", FALSE_CLAIMS, trials, lambda endings: f"{endings.rate:.1%}")
    print_table("Found, and mean seeds", TRUE_CLAIMS, trials, lambda each: f"{each.rate:.1%}, {each.seeds.mean():.1f}")

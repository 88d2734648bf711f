"""The statistics of `decide`: repeated Welch intervals, which hold at all the interim analyses together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import optimize, special

from seedbed.metrics import Scale
from seedbed.stats.inference.decisions import PairDecision, Verdict

# The normal quantiles of a two-sided test at 5% and of 80% power, added.
_QUANTILES_FOR_POWER = 2.80


@cache
def nominal_levels(seed_counts: tuple[int, ...], alpha: float) -> tuple[float, ...]:
    """The two-sided level of each analysis, by Lan and DeMets: `alpha`·t² is spent at the share t of the last.

    For equal agents, z·√t is a Brownian motion. This follows the paths that have crossed no boundary yet.
    """
    times = np.array(seed_counts) / seed_counts[-1]
    step_sds = np.sqrt(np.diff(times, prepend=0.0))
    shares = np.diff(alpha * times**2, prepend=0.0)
    positions, masses = np.zeros(1), np.ones(1)
    levels = []
    for index, step_sd in enumerate(step_sds):
        boundary = _boundary(positions, masses, step_sd, shares[index])
        levels.append(float(2 * special.ndtr(-boundary / math.sqrt(times[index]))))

        # The grid has to resolve both this step and the next.
        finest = step_sds[index : index + 2].min()
        nodes, weights = special.roots_legendre(32 + math.ceil(4 * boundary / finest))
        steps = (boundary * nodes[:, None] - positions) / step_sd
        density = np.exp(-(steps**2) / 2) @ masses / (step_sd * math.sqrt(2 * math.pi))
        positions, masses = boundary * nodes, boundary * weights * density
    return tuple(levels)


def _boundary(positions: np.ndarray, masses: np.ndarray, step_sd: float, share: float) -> float:
    """The distance from 0 that paths at `positions` pass in one more step with probability `share`."""

    def excess(boundary: float) -> float:
        above = special.ndtr((positions - boundary) / step_sd) @ masses
        return float(2 * above - share)

    return optimize.brentq(excess, 0.0, 40.0)


@dataclass(frozen=True)
class _Sample:
    """An agent's scores at one analysis."""

    n: int
    mean: float
    standard_error: float
    # About the standard error that failures alone would give, had one more run failed. 0 if there is no floor.
    guard: float

    @classmethod
    def of(cls, scores: np.ndarray, floor: float | None) -> "_Sample":
        values = scores.tolist()  # NumPy is slower on so few.
        n = len(values)
        if min(values) == max(values):  # Rounding would give equal scores a little spread.
            mean, variance = float(values[0]), 0.0
        else:
            mean = math.fsum(values) / n
            variance = math.fsum((value - mean) ** 2 for value in values) / (n - 1)
        guard = 0.0
        if floor is not None:
            # A run counts as failed if it is nearer to the floor than to the mean.
            failures = sum(abs(value - floor) < abs(value - mean) for value in values)
            guard = math.sqrt(failures + 1) * abs(mean - floor) / n
        return cls(n, mean, math.sqrt(variance / n), guard)

    def guarded(self) -> "_Sample":
        return _Sample(self.n, self.mean, max(self.standard_error, self.guard), self.guard)


def interim_analysis(
    env: str,
    pairs: list[PairDecision],
    scores: Mapping[str, np.ndarray],
    seed_counts: Sequence[int],
    index: int,
    alpha: float,
    scale: Scale,
    margin: float | None,
    floor: float | None,
) -> list[PairDecision]:
    """The pairs after one more interim analysis of `env`.

    :param pairs: as the analysis before has left them. Those of other envs, and settled ones, stay as they are.
    :param scores: each agent's, in seed order. This takes the first `seed_counts[index]`, or all if there are fewer.
    :param seed_counts: the number of seeds at each analysis.
    :param alpha: one pair's share.
    :param floor: what a failed run scores. Without it a failure could undo any lead, so only the last analysis judges.
    """
    n = seed_counts[index]
    level = nominal_levels(tuple(seed_counts), alpha)[index]
    analysis = _InterimAnalysis(n, level, index == len(seed_counts) - 1, scale, margin)
    samples = {agent: _Sample.of(values[:n], floor) for agent, values in scores.items() if len(values[:n]) >= 2}
    judged = []
    for pair in pairs:
        if pair.env != env or pair.verdict != Verdict.UNDECIDED:
            judged.append(pair)
        elif pair.agent not in samples or pair.other not in samples:
            judged.append(replace(pair, n=n, difference=None, low=None, high=None))
        elif floor is None and not analysis.is_last:
            difference = samples[pair.agent].mean - samples[pair.other].mean
            judged.append(replace(pair, n=n, difference=difference, low=None, high=None))
        else:
            judged.append(analysis.judge(pair, samples[pair.agent], samples[pair.other]))
    return judged


@dataclass(frozen=True)
class _InterimAnalysis:
    n: int
    level: float
    is_last: bool
    scale: Scale
    margin: float | None

    def judge(self, pair: PairDecision, agent: _Sample, other: _Sample) -> PairDecision:
        difference = agent.mean - other.mean
        half_width = self._half_width(agent, other)
        if half_width == 0:
            is_equivalent = self.is_last and self._is_within_margin(abs(difference))
            if is_equivalent or difference == 0:
                verdict = Verdict.EQUIVALENT if is_equivalent else Verdict.UNDECIDED
                return PairDecision(pair.env, pair.agent, pair.other, verdict, self.n, difference, None, None)
            # Scores without spread have only the guard for an interval, and a failure costs at least the lead.
            leader = agent if self._winner(difference) == Verdict.BETTER else other
            standard_error = max(leader.guard, abs(difference) / leader.n)
            half_width = -float(special.stdtrit(leader.n - 1, self.level / 2)) * standard_error

        if self._is_within_margin(abs(difference) + half_width):
            verdict = Verdict.EQUIVALENT
        elif abs(difference) > half_width:
            verdict = self._winner(difference)
        else:
            verdict = Verdict.UNDECIDED
        low, high = difference - half_width, difference + half_width
        if self.scale.low is not None and self.scale.high is not None:
            widest = max(self.scale.high - self.scale.low, abs(difference))
            low, high = max(low, -widest), min(high, widest)
        return PairDecision(pair.env, pair.agent, pair.other, verdict, self.n, difference, low, high)

    def _half_width(self, agent: _Sample, other: _Sample) -> float:
        plain = _welch_half_width(agent, other, self.level)
        if self.is_last:
            return plain
        # An agent may lead only because it has not shown its rare failures yet.
        lead = self.scale.sign * (agent.mean - other.mean)
        if lead >= 0:
            agent = agent.guarded()
        if lead <= 0:
            other = other.guarded()
        # A larger standard error can raise the degrees of freedom by enough to narrow the interval.
        return max(plain, _welch_half_width(agent, other, self.level))

    def _is_within_margin(self, distance: float) -> bool:
        return self.margin is not None and distance <= self.margin

    def _winner(self, difference: float) -> Verdict:
        return Verdict.BETTER if self.scale.sign * difference > 0 else Verdict.WORSE


def _welch_half_width(first: _Sample, second: _Sample, level: float) -> float:
    standard_error = math.hypot(first.standard_error, second.standard_error)
    if standard_error == 0:
        return 0.0
    share = (first.standard_error / standard_error) ** 2
    degrees_of_freedom = 1 / (share**2 / (first.n - 1) + (1 - share) ** 2 / (second.n - 1))
    return -float(special.stdtrit(degrees_of_freedom, level / 2)) * standard_error


def seeds_for_margin(sd: float, margin: float) -> int:
    """About how many seeds each of two agents needs to show a gap of `margin` four times in five.

    :param sd: the standard deviation of each agent's scores, in the unit of `margin`.
    """
    return max(2, math.ceil(2 * (_QUANTILES_FOR_POWER * sd / margin) ** 2 + 1))

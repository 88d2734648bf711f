"""A metric: how one number is taken from a run, and how such numbers are judged."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

RETURN_TAG = "eval/mean_reward"
ROLLOUT_TAG = "rollout/ep_rew_mean"
EPISODE_TAG = "episode/return"
# In the order of preference. An env's `bounds` are those of these tags.
RETURN_TAGS = (RETURN_TAG, ROLLOUT_TAG, EPISODE_TAG)
SUCCESS_TAGS = ("eval/is_success", "eval/success_rate", "episode/is_success", "rollout/success_rate")


@dataclass(frozen=True)
class TrainingPoint:
    """A point in training: a number of steps, or a share of a run's budget."""

    value: float
    is_share: bool = False

    def __str__(self) -> str:
        if self.is_share:
            return f"{100 * self.value:g}% of training"
        return f"step {self.value:,.0f}"


@dataclass(frozen=True)
class Measure:
    """Where a run's value comes from."""

    # None stands for the return, under whichever of its tags the run has.
    tag: str | None = None
    area: bool = False
    last: int | None = None
    # "final" or "best".
    model: str = "final"
    test: str | None = None
    at: TrainingPoint | None = None

    @property
    def is_of_a_curve(self) -> bool:
        return bool(self.area or self.last or self.at)

    @property
    def is_of_returns(self) -> bool:
        return self.tag is None or self.tag in RETURN_TAGS

    @property
    def is_of_an_evaluation(self) -> bool:
        """Whether a trained run's value is looked for in its final evaluation or a test, and not in a curve."""
        return not self.is_of_a_curve and (self.tag or RETURN_TAG).startswith("eval/")


# The default score, where not all agents have evaluations.
LAST_EPISODES = Measure(EPISODE_TAG, last=100)


@dataclass(frozen=True)
class Scale:
    """What is known of a metric's values on one env."""

    lower_is_better: bool = False
    # What no value can pass.
    low: float | None = None
    high: float | None = None
    # The values that map to 0 and 1, the worse first.
    range: tuple[float, float] | None = None

    @property
    def sign(self) -> int:
        """Times this, a larger value is a better one."""
        return -1 if self.lower_is_better else 1

    @property
    def better_bound(self) -> float | None:
        return self.low if self.lower_is_better else self.high

    @property
    def worse_bound(self) -> float | None:
        return self.high if self.lower_is_better else self.low

    @property
    def floor(self) -> float | None:
        """What the config alone says of the floor."""
        return self.floor_given([])

    def floor_given(self, seen: Iterable[float]) -> float | None:
        """What a diverged run counts as: the worse bound, or else the worst of these values and the range's 0."""
        if self.worse_bound is not None:
            return self.worse_bound
        candidates = list(seen)
        if self.range is not None:
            candidates.append(self.range[0])
        return min(candidates, key=lambda value: self.sign * value, default=None)

    def normalise(self, values: Any) -> Any:
        """Maps values linearly so that the range becomes 0 to 1. Higher is then better."""
        assert self.range is not None
        worse, better = self.range
        return (values - worse) / (better - worse)

    def normalised(self) -> "Scale":
        """The scale of what `normalise` gives."""
        ends = [None if end is None else self.normalise(end) for end in (self.low, self.high)]
        low, high = ends[:: self.sign]
        return Scale(low=low, high=high, range=(0.0, 1.0))

    def is_passed_by(self, smallest: float, largest: float) -> bool:
        """Whether values lie outside the bounds by more than the rounding of event files."""
        slack = 1e-6 * max(abs(smallest), abs(largest))
        is_below = self.low is not None and smallest < self.low - slack
        return is_below or (self.high is not None and largest > self.high + slack)

    def without_bounds(self) -> "Scale":
        return replace(self, low=None, high=None)


@dataclass(frozen=True)
class Metric:
    measure: Measure = Measure()
    scale: Scale = Scale()
    # False if the scale's bounds are only assumed, as those of a stock env are, or if it has none.
    has_given_bounds: bool = True
    # The env's floor and its best value, once its runs are read.
    seen: tuple[float, float] | None = None

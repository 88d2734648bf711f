"""What the bounds of a metric do to its intervals, and where `interval: auto` takes Gaffke's."""

from typing import NamedTuple

import numpy as np

from seedbed.metrics import Scale

# A run is near the better bound within this share of the span.
_NEAR = 0.1
# Without that bound, the better half of the runs is at a ceiling within this share of its distance from the floor.
_CEILING = 0.02

Limits = tuple[float, float]


class ObservedRange(NamedTuple):
    """An env's floor, and the best score of any run on it. They stand in for bounds that are not known."""

    worst: float
    best: float


class EnvSample(NamedTuple):
    """An agent's scores on one env, with what else bears on their interval."""

    values: np.ndarray
    scale: Scale = Scale()
    seen: ObservedRange | None = None
    # Of a fixed policy, the episodes behind each score. Its runs differ in nothing else, so none can fail to learn.
    fixed_episodes: int | None = None

    @property
    def ties(self) -> bool:
        return bool(np.ptp(self.values) == 0)

    def normalised(self) -> "EnvSample":
        """With the scale's range mapped to 0 to 1."""
        seen = None
        if self.seen is not None:
            seen = ObservedRange(*self.scale.normalise(np.array(self.seen)))
        return EnvSample(self.scale.normalise(self.values), self.scale.normalised(), seen, self.fixed_episodes)

    def gaffke_limits(self, interval: str) -> Limits | None:
        """None where this kind of interval goes by the runs' spread."""
        if interval == "bounded" and has_both_bounds(self.scale):
            return bounds_of(self.scale)
        if self.ties or (interval in ("auto", "bounded") and self.fixed_episodes is None):
            return gaffke_limits(self.values, self.scale, self.seen)
        return None


def bounds_of(scale: Scale) -> Limits:
    """The lower and the upper bound. One that is not known is infinite."""
    low = -np.inf if scale.low is None else scale.low
    high = np.inf if scale.high is None else scale.high
    return low, high


def has_both_bounds(scale: Scale) -> bool:
    return scale.low is not None and scale.high is not None


def drop_violated_bounds(scale: Scale, values: np.ndarray) -> Scale:
    """The scale, without its bounds if these values show them to be wrong."""
    finite = values[np.isfinite(values)]
    if len(finite) and scale.is_passed_by(finite.min(), finite.max()):
        return scale.without_bounds()
    return scale


def limits_of(values: np.ndarray, scale: Scale, seen: ObservedRange | None) -> Limits:
    """The lowest and the highest score that a further run is taken to have: the bounds, or else what was seen."""
    known = np.append(values, seen or [])
    low = known.min() if scale.low is None else scale.low
    high = known.max() if scale.high is None else scale.high
    return float(low), float(high)


def gaffke_limits(values: np.ndarray, scale: Scale, seen: ObservedRange | None) -> Limits | None:
    """The limits for Gaffke's interval if these runs need it, or None if Student's will do.

    Runs at a ceiling or a floor vary little, and so hide the rare run that ends far from it.
    """
    limits = limits_of(values, scale, seen)
    if len(values) < 2 or limits[0] == limits[1]:
        return None
    # From here on, larger is better.
    floor, top = sorted(scale.sign * limit for limit in limits)
    ranked = np.sort(scale.sign * values)
    half = max(2, (len(values) + 1) // 2)
    is_flat = ranked[0] == ranked[-1] or ranked[half - 1] <= floor
    if not is_flat and scale.better_bound is not None:
        return limits if ranked[-half] >= top - _NEAR * (top - floor) else None
    if not is_flat:
        if ranked[-1] - ranked[-half] > _CEILING * (ranked[-1] - floor):
            return None
        top = ranked[-1]
    # The best or the worst run so far is no bound, and the true mean may lie beyond it.
    if ranked[0] < ranked[-1]:
        spread = ranked.std(ddof=1)
        if scale.better_bound is None:
            top = max(top, ranked[-1] + spread)
        if scale.worse_bound is None and is_flat:
            floor -= spread
    low, high = sorted(scale.sign * float(limit) for limit in (floor, top))
    return low, high

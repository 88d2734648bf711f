"""Numbers, intervals and the names of x axes as text."""

import math

STEPS_AXIS = "Env steps"
SECONDS_AXIS = "Training time (s)"
_MOST_DECIMALS = 8


def x_axis_name(x: str, counter: str | None) -> str:
    """What the axis of a curve by "step" or by "seconds" is called."""
    return SECONDS_AXIS if x == "seconds" else counter or STEPS_AXIS


def number(value: float, digits: int = 4) -> str:
    """The value to so many significant digits. A large one is written in full, without an exponent."""
    if not math.isfinite(value):
        return "n/a"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def decimals_for(half_width: float, digits: int = 2) -> int:
    """How many decimals show so many digits of an interval's half width."""
    magnitude = math.floor(math.log10(half_width))
    return min(_MOST_DECIMALS, max(0, digits - 1 - magnitude))


def with_interval(value: float, low: float, high: float) -> str:
    """The value and its interval, as "12.3 [10.1, 14.5]", rounded to two digits of the interval's half width."""
    has_interval = high > low
    if not has_interval:
        return number(value)
    decimals = decimals_for((high - low) / 2)
    return f"{value:z,.{decimals}f} [{low:z,.{decimals}f}, {high:z,.{decimals}f}]"

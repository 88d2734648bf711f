"""The config's keys for metrics and for adding seeds."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from seedbed.config.schema.common import Count, CountOrZero, Number, Positive, Section, Text
from seedbed.metrics import Measure, TrainingPoint


def _bounds(bounds: list[float | None]) -> list[float | None]:
    low, high = bounds if len(bounds) == 2 else (0.0, 0.0)
    if low is not None and high is not None and low >= high:
        raise ValueError("must be two numbers, the lower first, such as [0, 500]; null stands for no bound")
    return bounds


def _range(ends: list[float]) -> list[float]:
    if len(ends) != 2 or ends[0] == ends[1]:
        raise ValueError("must be two different numbers, the worse first, such as [0, 500]")
    return ends


def _at(value: Any) -> int | str:
    if isinstance(value, str) and (share := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", value.strip())):
        if float(share[1]) > 100:
            raise ValueError(f"is {value}, past the end of training. Write 100% at most")
        return f"{share[1]}%"
    try:
        return TypeAdapter(CountOrZero).validate_python(value)
    except ValueError:
        raise ValueError(f"must be a share of training such as 50%, or steps such as 5e5, not {value!r}") from None


Bounds = Annotated[list[Number | None], AfterValidator(_bounds)]


class MetricConfig(Section):
    """One number for each run. It trains nothing. A plain text stands for `{tag: text}`."""

    tag: Text | None = None
    """The logged series; an import's after renames. Default: `eval/mean_reward`."""
    area: bool = False
    """Takes the curve's mean over the steps, by the trapezoid rule."""
    last: Count | None = None
    """Takes the mean of this many last points."""
    at: Annotated[int | str, BeforeValidator(_at)] | None = None
    """Takes the curve's value at a share of the budget, such as `50%`, or at a step, such as `5e5`."""
    model: Literal["final", "best"] = "final"
    """Takes an `eval/*` tag from the final evaluation of the `final` or the `best` model."""
    test: Text | None = None
    """Takes an `eval/*` tag from this one of the env's `tests`."""
    better: Literal["higher", "lower"] | None = None
    """Whether `higher` or `lower` is better. Default: `higher`."""
    bounds: Bounds | None = None
    """The lowest and highest possible value. Default: the env's for a return, and `[0, 1]` for a true-or-false key."""
    range: Annotated[list[Number], AfterValidator(_range)] | None = None
    """The values that map to 0 and 1 across envs, the worse first."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"tag": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways = {
            "area": self.area,
            "last": self.last,
            "at": self.at is not None,
            "test": self.test,
            "model: best": self.model == "best",
        }
        chosen = [name for name, is_set in ways.items() if is_set]
        if len(chosen) > 1:
            raise ValueError(f"has both {chosen[0]} and {chosen[1]}. Keep one, or make two metrics")
        if (self.test or self.model == "best") and not (self.tag or "eval/").startswith("eval/"):
            raise ValueError(f"{chosen[0]} plays episodes, and so needs a tag under eval/, not {self.tag}")
        if self.range and self.range[0] > self.range[1] and self.better != "lower":
            raise ValueError("has a range that falls. Add `better: lower`, or put the lower number first")
        return self


def measure_of(given: MetricConfig) -> Measure:
    at = None
    if isinstance(given.at, str):
        at = TrainingPoint(float(given.at.removesuffix("%")) / 100, is_share=True)
    elif given.at is not None:
        at = TrainingPoint(float(given.at))
    return Measure(given.tag, given.area, given.last, given.model, given.test, at)


# The validator changes nothing. It tells the JSON schema that a plain text is allowed.
MetricOrTag = Annotated[MetricConfig, BeforeValidator(lambda value: value, json_schema_input_type=MetricConfig | str)]


class DecideConfig(Section):
    """Adds `seeds` more seeds at a time, until each comparison of the score is settled."""

    max_seeds: Annotated[Count, Field(ge=2, le=1000)]
    """The most seeds of an agent on an env. Choose it before you look at results."""
    margin: Positive | None = None
    """Agents whose scores differ by less are equivalent. An env's `margin` replaces it."""

"""The keys of `tune` and of a stage's `init_from`."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, WrapValidator

from seedbed.config.schema.common import Count, Number, Section, Text, dotted_keys

_RANGES = ("log", "uniform", "int")
_FORMS = "must be a list of choices, or one of {log: [LOW, HIGH]}, {uniform: [LOW, HIGH]} and {int: [LOW, HIGH]}"


def _dimension(given: Any) -> Any:
    if isinstance(given, list):
        if len(given) < 2 or len({json.dumps(choice, sort_keys=True) for choice in given}) < len(given):
            raise ValueError("needs two choices or more, each once. A fixed value goes in the agent itself")
        return given
    if not isinstance(given, dict) or len(given) != 1 or next(iter(given)) not in _RANGES:
        raise ValueError(_FORMS)
    [(kind, ends)] = given.items()
    if not isinstance(ends, list) or len(ends) != 2 or not all(type(end) in (int, float) for end in ends):
        raise ValueError(f"{kind} needs two numbers, such as [1, 20], not {ends!r}")
    low, high = ends
    if not low < high or abs(high - low) == float("inf"):
        raise ValueError(f"{kind} needs two finite numbers, the lower first, not {ends!r}")
    if kind == "log" and low <= 0:
        raise ValueError(f"log needs numbers above 0, not {low}. Use uniform, or a small number such as 1e-8")
    if kind == "int" and (low % 1 or high % 1):
        raise ValueError(f"int needs whole numbers, not {ends!r}")
    return {kind: [int(end) if kind == "int" else float(end) for end in ends]}


def _space(given: Any) -> Any:
    if given == "default":
        return {}
    if not isinstance(given, dict) or not given:
        raise ValueError("must be `default`, or dotted keys with their values, such as {params.gamma: [0.9, 0.99]}")
    return given


def _cut(share: float) -> float:
    if abs(10 * share - round(10 * share)) > 1e-9 or not 0 < share < 1:
        raise ValueError("must be one of 0.1, 0.2 … 0.9, as trials are evaluated at each tenth; or null for no cut")
    return share


Space = Annotated[
    dict[str, Annotated[Any, AfterValidator(_dimension)]],
    BeforeValidator(_space, json_schema_input_type=dict[str, Any] | Literal["default"]),
    AfterValidator(dotted_keys),
]


class Tune(Section):
    """Searches for the agent's settings on each env. The winner then trains on the experiment's seeds."""

    keeps_nulls = frozenset({"cut"})

    budget: Annotated[Count, Field(ge=2, le=1000)]
    """The search's cost in full runs for each env. The final seeds come on top."""
    space: Space = {}
    """`default`, or any keys that `sweep` takes, each with a list of choices or `{log|uniform|int: [LOW, HIGH]}`."""
    cut: Annotated[Number, AfterValidator(_cut)] | None = 0.3
    """The share of the steps after which two thirds of the trials stop. `null` lets all finish."""
    across_envs: bool = False
    """Finds one setting for all the agent's envs, by the mean normalised score."""


class Stage(Section):
    """An `init_from` that names another agent. Each run starts from that agent's run of the same seed."""

    agent: Text
    """The agent to start from."""
    env: Text | None = None
    """The env that it trained on. Default: the same."""
    model: Literal["final", "best"] = "final"
    """Its `final` or `best` model."""


def _file_or_stage(given: Any, _handler: Any) -> Any:
    """Validates only the form that was meant, so that an error speaks of that one."""
    if isinstance(given, dict | Stage):
        return Stage.model_validate(given)
    return TypeAdapter(Text).validate_python(given)


InitFrom = Annotated[Text | Stage, WrapValidator(_file_or_stage)]

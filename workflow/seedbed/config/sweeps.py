"""The combinations of a `sweep`, and their names."""

import itertools
import json
import math
from collections.abc import Iterator
from typing import Any

from seedbed.config.layers import merge


def combinations(sweep: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """Each choice of one value for each key. An empty sweep has one, which is empty."""
    for values in itertools.product(*sweep.values()):
        yield dict(zip(sweep, values, strict=True))


def count_combinations(sweep: dict[str, list[Any]]) -> int:
    return math.prod(len(values) for values in sweep.values())


def nest(dotted: dict[str, Any]) -> dict[str, Any]:
    """Turns `{"params.gamma": 0.9}` into `{"params": {"gamma": 0.9}}`."""
    nested: dict[str, Any] = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        nested = merge(nested, value, null_removes=False)
    return nested


def swept_text(value: Any) -> str:
    """A swept value as it is written in a name."""
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def swept_name(name: str, swept: dict[str, Any], separator: str = "-") -> str:
    """A name such as `ppo-gamma=0.9`. A key is written in full only where its last part is ambiguous."""
    short_keys = [key.rpartition(".")[2] for key in swept]
    for (key, value), short_key in zip(swept.items(), short_keys, strict=True):
        label = short_key if short_keys.count(short_key) == 1 else key
        name += f"{separator}{label}={swept_text(value)}"
    return name

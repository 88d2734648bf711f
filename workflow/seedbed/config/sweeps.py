"""The combinations of a `sweep`, and their names."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from seedbed.config.arguments import variables_in
from seedbed.config.layers import is_mergeable, merge
from seedbed.config.secrets import Masker
from seedbed.config.yaml_file import ITEMS
from seedbed.masking import SWEPT_MASK


def combinations(sweep: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """Each choice of one value for each key. An empty sweep has one, which is empty."""
    for values in itertools.product(*sweep.values()):
        yield dict(zip(sweep, values, strict=True))


def as_shown(sweep: dict[str, list[Any]], masker: Masker) -> dict[str, list[Any]]:
    """The sweep for names and tables. A value that holds a secret or a variable goes by its place in the list."""

    def shown(key: str, number: int, value: Any) -> Any:
        is_plain = masker.data({key: value}) == {key: value} and not variables_in({key: value})
        return value if is_plain else f"{SWEPT_MASK}{number}"

    return {key: [shown(key, *each) for each in enumerate(values, 1)] for key, values in sweep.items()}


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


def flatten(nested: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `nest`: each single value by its dotted key."""
    dotted: dict[str, Any] = {}
    for key, value in nested.items():
        if value and is_mergeable(value) and ITEMS not in value:
            dotted |= {f"{key}.{rest}": item for rest, item in flatten(value).items()}
        else:
            dotted[key] = value
    return dotted


def overlap(keys: Iterable[str], others: Iterable[str]) -> str | None:
    """The first of these dotted keys that is one of the others, holds one, or lies within one."""
    for key, other in itertools.product(keys, others):
        if f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}."):
            return key
    return None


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

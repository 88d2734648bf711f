"""Renames the tags of another tool's logs, and takes the episodes from them."""

import re
from typing import Any

import numpy as np

from seedbed.errors import UserError, truncated_list
from seedbed.logs.points import Points


def new_name(tag: str, renames: dict[str, str]) -> str:
    """What the key `tags` makes of a tag."""
    if tag in renames:
        return renames[tag]
    for old, new in renames.items():
        pattern = "(.*)".join(re.escape(text) for text in old.split("*"))
        if found := re.fullmatch(pattern, tag, re.DOTALL):
            first, *rest = new.split("*")
            return first + "".join(filled + text for filled, text in zip(found.groups(), rest, strict=False))
    return tag


def renamed(points: Points, renames: dict[str, str]) -> Points:
    """Raises UserError if two tags would mix."""
    if not renames:
        return points
    old_names: dict[str, list[str]] = {}
    for tag in points.rows_by_tag():
        old_names.setdefault(new_name(tag, renames), []).append(tag)
    for new, old in old_names.items():
        if len(old) > 1:
            raise UserError(
                f"tags: {truncated_list(old)} would all become {new}, and mix. Rename only one of them to it."
            )
    return points.renamed(lambda tag: new_name(tag, renames))


def episode_rows(points: Points) -> list[dict[str, Any]]:
    """A row for each `episode/return`, with the other `episode/*` tags that were logged at the same steps."""
    steps, returns = points.series("episode/return")
    columns = {"step": steps.tolist(), "return": returns.tolist()}
    for tag in points.tags:
        if not tag.startswith("episode/") or tag == "episode/return":
            continue
        key = tag.removeprefix("episode/")
        own_steps, values = points.series(tag)
        if np.array_equal(own_steps, steps):
            columns[key if key == "length" else f"info/{key}"] = values.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

"""Reads, merges, renames and scores one imported run."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.errors import UserError, some, suggest
from seedbed.logs.events.reader import Attachment
from seedbed.logs.merge import merge_logs
from seedbed.logs.points import Points
from seedbed.logs.sources import read_logs
from seedbed.logs.tabular.csv_logs import CsvOptions

_DEFAULT_SCORES: tuple[dict[str, Any], ...] = (
    {"tag": "eval/mean_reward", "last": 1},
    {"tag": "rollout/ep_rew_mean", "last": 1},
    {"tag": "episode/return", "last": 100},
)


def rename(tag: str, renames: dict[str, str]) -> str:
    if tag in renames:
        return renames[tag]
    for old, new in renames.items():
        if found := re.fullmatch("(.*)".join(map(re.escape, old.split("*"))), tag, re.DOTALL):
            first, *rest = new.split("*")
            return first + "".join(filled + text for filled, text in zip(found.groups(), rest, strict=False))
    return tag


def read_imported(source: dict[str, Any]) -> tuple[Points, list[Attachment], dict[str, Any], dict[str, Any]]:
    """Points, attachments, tables of episodes, and the run's record."""
    files = [Path(file[0]) for file in source["files"]]
    try:
        logs, evaluations = read_logs(
            files, CsvOptions(source["step_column"], source["decimal"], tuple(source["runs"]))
        )
        merged = merge_logs(logs, source["on_restart"])
        points = _renamed(merged.points, source["tags"])
        score, warnings = _score(points, source["score"])
    except UserError as error:
        raise UserError(
            f"{source['place']}: {source['agent']} on {source['env']}, seed {source['seed']}: {error}"
        ) from None
    record: dict[str, Any] = {
        "fingerprint": None,
        "status": "imported",
        "steps": int(points.step.max()) if len(points) else None,
        "segments": merged.segments,
        "exact": None,
        "stop_reason": None,
        "weights_sha256": None,
        "versions": {},
        "warnings": merged.notes + warnings,
        "sources": [str(log.path) for log in logs],
        "wall_spans": merged.wall_spans,
    }
    return points, merged.attachments, {"episodes": _episodes(points), "evaluations": evaluations}, record | score


def _renamed(points: Points, renames: dict[str, str]) -> Points:
    sources: dict[str, list[str]] = {}
    for tag in points.rows_by_tag() if renames else ():
        sources.setdefault(rename(tag, renames), []).append(tag)
    for new, old in sources.items():
        if len(old) > 1:
            raise UserError(f"tags: {some(old)} would all become {new}, and mix. Rename only one of them to it.")
    return points.renamed(lambda tag: rename(tag, renames))


def _score(points: Points, rule: dict[str, Any] | None) -> tuple[dict[str, Any], list[str]]:
    for each in [rule] if rule else _DEFAULT_SCORES:
        steps, values = points.series(each["tag"])
        if len(values):
            # Several episodes at the last step are all "the last".
            last = values[steps == steps[-1]] if each["last"] == 1 else values[-each["last"] :]
            finite = last[np.isfinite(last)]
            source = each["tag"] + (f" (last {each['last']})" if each["last"] > 1 else "")
            warnings = [f"{len(last) - len(finite)} of the {len(last)} values behind its score are not finite."]
            score = float(finite.mean()) if len(finite) else None
            return {"score": score, "score_source": source}, warnings * (len(finite) < len(last))
    tags = list(points.rows_by_tag())
    if rule and tags:
        return {}, [f"It has no score, as it never logged {rule['tag']}. {suggest(rule['tag'], tags)}"]
    return {}, [
        f"It has no score. Add `score: {{tag: ...}}` to the import, from: {some(tags)}."
        if tags
        else "It has no scalars."
    ]


def _episodes(points: Points) -> list[dict[str, Any]]:
    steps, returns = points.series("episode/return")
    columns = {"step": steps.tolist(), "return": returns.tolist()}
    for tag in points.tags:
        key = tag.removeprefix("episode/")
        if key not in (tag, "return") and np.array_equal((series := points.series(tag))[0], steps):
            columns[key if key == "length" else f"info/{key}"] = series[1].tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

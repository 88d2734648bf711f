"""Joins the starts of a script into one history, whether their steps go on, go back or begin again."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from seedbed.errors import UserError
from seedbed.logs.axes import run_counter
from seedbed.logs.events.reader import Log
from seedbed.logs.merge import Merged, merge_logs
from seedbed.logs.points import Points
from seedbed.runners.command.timings import is_a_timing

# A counter that ends within this share of the budget has counted all of it.
_BUDGET_TOLERANCE = 0.1


def join_starts(by_start: list[list[Log]], on_restart: str | None, budget: int | None) -> Merged:
    """Raises UserError if the steps begin again, and neither the logs nor `on_restart` say what that means.

    :param by_start: what each start added to the logs, the first start first.
    :param on_restart: see `merge_logs`.
    """
    starts = [merge_logs(logs, on_restart) for logs in by_start]
    logged = [(number, start) for number, start in enumerate(starts, 1) if len(start.points)]
    if len(logged) < 2:
        return logged[0][1] if logged else starts[-1]
    # Each holds the starts since the steps last began at 0.
    counts: list[list[Log]] = []
    for number, start in logged:
        log = _as_log(start, f"start {number}")
        if not counts or (on_restart != "resume" and _begins_again(_joined(counts[-1]), log)):
            counts.append([])
        counts[-1].append(log)
    parts = list(map(_joined, counts))
    joined = parts[0]
    if len(parts) > 1:
        if on_restart is None:
            _require_one_reading(parts, budget)
        logs = [_as_log(part, str(own[0].path)) for part, own in zip(parts, counts, strict=True)]
        joined = merge_logs([replace(log, counts_from_zero=True) for log in logs], on_restart or "offset")
        joined = replace(joined, wall_spans=[span for part in parts for span in part.wall_spans])
    return replace(joined, step_column=logged[-1][1].step_column, warnings=list(dict.fromkeys(joined.warnings)))


def _as_log(merged: Merged, name: str) -> Log:
    """In the order of the steps, which is that of writing, whichever of a start's files had a point."""
    points = merged.points.take(np.argsort(merged.points.step, kind="stable"))
    offsets = np.arange(1, len(points) + 1)
    return Log(Path(name), points, offsets, merged.attachments, warnings=merged.warnings, counters=merged.counters)


def _joined(logs: list[Log]) -> Merged:
    """Joins starts that share a counter, however far back one of them goes."""
    try:
        return merge_logs(logs)
    except UserError:
        return merge_logs(logs, "resume")


def _own_axis(points: Points, counters: dict[str, str]) -> Points:
    counter = run_counter(points, counters)
    return points.take(np.array([counters.get(tag) == counter for tag in points.tags], bool)[points.tag])


def _begins_again(earlier: Merged, start: Log) -> bool:
    """Whether a start counts from 0. One that repeats the earlier values has only gone back to the beginning."""
    old, new = _own_axis(earlier.points, earlier.counters), start.points
    shared = [tag for tag in old.rows_by_tag() if tag in new.rows_by_tag()]
    steps = {tag: (np.unique(old.series(tag)[0]), np.unique(new.series(tag)[0])) for tag in shared}
    # A tag with one step, such as a setting, may be logged there by every start.
    telling = [pair for pair in steps.values() if len(pair[0]) > 1] or list(steps.values())
    if not telling or not all(_is_at_the_beginning(*pair) for pair in telling):
        return False
    return not _repeats(old, new, [tag for tag in shared if not is_a_timing(tag)])


def _is_at_the_beginning(old: np.ndarray, new: np.ndarray) -> bool:
    """:param old: a tag's distinct steps so far, and `new` those of the next start."""
    if new[0] > old[-1]:
        return False
    gaps = np.diff(old)
    if len(np.unique(gaps)) > 1:
        # Episodes end at any step, and a trained policy's first may be a long one.
        return bool(new[0] <= old[0] + max(gaps.max(), np.diff(new).max(initial=0)))
    return bool(new[0] < old[0] + gaps.max(initial=1))


def _repeats(old: Points, new: Points, tags: list[str]) -> bool:
    """Whether the two have the same values as far as both go, and those are not just constants."""
    varies = False
    for tag in tags:
        before, after = np.array(old.series(tag)), np.array(new.series(tag))
        count = min(before.shape[1], after.shape[1])
        if not np.array_equal(before[:, :count], after[:, :count], equal_nan=True):
            return False
        varies |= len(np.unique(before[1, :count])) > 1
    return varies


def _require_one_reading(parts: list[Merged], budget: int | None) -> None:
    """A script that goes on with a new counter trains only what is left. One that starts afresh trains it all."""
    ends = [int(_own_axis(part.points, part.counters).step.max()) for part in parts]
    if budget and ends[-1] < (1 - _BUDGET_TOLERANCE) * budget and sum(ends) <= (1 + _BUDGET_TOLERANCE) * budget:
        return
    raise UserError(
        f"its steps began again after step {ends[-2]:,}, and then reached {ends[-1]:,}. If the script went on from "
        "a checkpoint with a new counter, add `on_restart: offset` to the agent's `logs`. If it started afresh, add "
        "`on_restart: latest`, or remove `resume`"
    )

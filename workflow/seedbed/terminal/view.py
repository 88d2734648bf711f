"""A command's progress as text: a frame of the live view, or one line for a log."""

from collections import Counter

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from seedbed.status import Status
from seedbed.store.status import format_duration
from seedbed.terminal.job_counter import ActiveJob, Overview

_MOST_LINES = 16
# Narrower windows lose the rate and the return.
_WIDTH_FOR_ALL_COLUMNS = 72
_GAP = 2


def progress_line(overview: Overview) -> str:
    """Such as "3 of 10 runs done, 2 running; 41% after 20 s, about 30 s left", and how far the oldest run is."""
    counts = Counter(_state(job) for job in overview.jobs.values() if job.task.group)
    parts = [_runs_done(overview), *(f"{count:,} {state}" for state, count in sorted(counts.items()))]
    line = f"{', '.join(parts)}; {_times(overview)}"
    if training := [job for job in overview.jobs.values() if job.is_training and job.budget]:
        oldest = min(training, key=_urgency)
        line += f"; {oldest.task.label} is at {oldest.status.steps or 0:,} of {oldest.budget:,} steps"
    return line


def frame(overview: Overview, width: int, height: int) -> RenderableType:
    """The live view for a window of this size. It takes at most half of the window, and no line of it wraps."""
    room = min(_MOST_LINES, height // 2) - 1
    jobs = sorted(overview.jobs.values(), key=_urgency)
    parts = [_overall(overview, width)]
    if room < 1:
        return Group(*parts)
    shown = jobs if len(jobs) <= room else jobs[: room - 1]
    if shown:
        parts.append(_job_table(shown, width))
    if rest := Counter(_state(job) for job in jobs[len(shown) :]):
        counts = ", ".join(f"{count:,} {state}" for state, count in rest.items())
        parts.append(_cell(f"and {counts}" if shown else counts, "dim"))
    return Group(*parts)


def _runs_done(overview: Overview) -> str:
    up_to = "up to " if overview.may_skip_runs else ""
    text = f"{overview.ended:,} of {up_to}{overview.total:,} runs done"
    if overview.failed:
        text += f", {overview.failed:,} failed"
    return text


def _times(overview: Overview) -> str:
    text = f"{int(100 * overview.share)}% after {format_duration(overview.seconds)}"
    if overview.seconds_left is not None:
        qualifier = "up to" if overview.may_skip_runs else "about"
        text += f", {qualifier} {format_duration(overview.seconds_left)} left"
    return text


def _overall(overview: Overview, width: int) -> RenderableType:
    if not overview.total:
        return _cell(f"Nothing to train; working for {format_duration(overview.seconds)}", "bold")
    runs, times = _runs_done(overview), _times(overview)
    bar_width = min(40, width - len(runs) - len(times) - 2 * _GAP)
    if bar_width < 5:
        left = "" if overview.seconds_left is None else f"; {format_duration(overview.seconds_left)} left"
        return _cell(runs + left, "bold")
    line = Table.grid(padding=(0, _GAP))
    line.add_column()
    line.add_column(width=bar_width)
    line.add_row(_cell(runs, "bold"), ProgressBar(total=1, completed=overview.share, width=bar_width), _cell(times))
    return line


def _state(job: ActiveJob) -> str:
    if job.is_training:
        return job.status.state
    if job.task.group is None:
        return Status.RUNNING if job.is_local else "submitted"
    if job.has_trained:
        return "finishing"
    return "starting" if job.is_local else "queued"


def _is_stalled(job: ActiveJob) -> bool:
    return job.status.state == Status.STALLED


def _urgency(job: ActiveJob) -> tuple[bool, bool, bool, float]:
    """Stalled runs come first, then the others that have begun, and the steps around training last."""
    return (not _is_stalled(job), not job.has_trained, job.task.group is None, job.started)


def _job_table(jobs: list[ActiveJob], width: int) -> Table:
    rows = [_details(job) for job in jobs]
    if width < _WIDTH_FOR_ALL_COLUMNS:
        rows = [[steps, left] for steps, _, left, _ in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    label_width = max(8, width - sum(widths) - _GAP * len(widths))
    table = Table.grid(padding=(0, _GAP))
    table.add_column(max_width=label_width)
    for _ in widths:
        table.add_column(justify="right")
    for job, row in zip(jobs, rows, strict=True):
        style = "" if job.is_training else "dim"
        if _is_stalled(job):
            style = "yellow"
        table.add_row(_cell(_shortened(job.task.label, label_width)), *map(_cell, row), style=style)
    return table


def _details(job: ActiveJob) -> list[str]:
    """The steps or the state, the rate, the time left, and the latest return."""
    status = job.status
    if not job.is_training:
        return [_state(job), "", "", ""]
    steps = f"{job.share:.0%}" if job.budget else f"{status.steps or 0:,} steps"
    latest_return = "" if status.latest_return is None else f"return {status.latest_return:.4g}"
    if _is_stalled(job):
        return [steps, "", f"stalled for {format_duration(status.stalled_seconds)}", latest_return]
    rate = f"{status.rate:,.0f}/s" if status.rate else ""
    left = "" if status.seconds_left is None else f"{format_duration(status.seconds_left)} left"
    return [steps, rate, left, latest_return]


def _shortened(label: str, width: int) -> str:
    """Keeps both ends, since the seed and a sweep's values come last."""
    if len(label) <= width:
        return label
    start = (width - 3) // 3
    return f"{label[:start]}...{label[start + 3 - width :]}"


def _cell(text: str, style: str = "") -> Text:
    """Text that is not read as markup, and stays on one line."""
    return Text(" ".join(text.splitlines()), style=style, no_wrap=True, overflow="crop")

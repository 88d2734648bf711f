"""The table with which `seedbed try` ends, and its estimate of a study's cost."""

from dataclasses import dataclass, replace

from seedbed.cli.candidates import Candidate
from seedbed.runners.sb3.smoke_test.costs import Costs

_HEADER = ["env", "agent", "steps/s", "peak MB", "+ buffer MB", "hours a run", "cores", "runs", "core-hours"]


@dataclass(frozen=True)
class Tried:
    """A candidate, and what its brief run measured; None if that failed."""

    candidate: Candidate
    costs: Costs | None
    # Of the same run on the fast engine, if it could move there.
    fast_costs: Costs | None = None

    @property
    def cores(self) -> int:
        """The cores that Snakemake sets aside for each run."""
        return int(self.candidate.options.resources["threads"] or 1)

    @property
    def hours_a_run(self) -> float:
        if self.costs is None:
            return 0.0
        return self.costs.whole_seconds(self.candidate.spec, self.candidate.options) / 3600

    @property
    def core_hours(self) -> float:
        return self.hours_a_run * self.cores * len(self.candidate.shares_left)

    @property
    def core_hours_left(self) -> float:
        return self.hours_a_run * self.cores * sum(self.candidate.shares_left)


def summary(tried: list[Tried], is_whole_study: bool) -> str:
    """The table, the estimate, and what the estimate leaves out."""
    rows = [_HEADER, *map(_cells, tried)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        names = [text.ljust(width) for text, width in zip(row[:2], widths[:2], strict=True)]
        numbers = [text.rjust(width) for text, width in zip(row[2:], widths[2:], strict=True)]
        lines.append("  ".join(names + numbers).rstrip())
    measured = [each for each in tried if each.costs is not None]
    if measured:
        lines += ["", *_estimate(measured, is_whole_study and len(measured) == len(tried))]
    if gains := [_gain(each, each.costs, each.fast_costs) for each in tried if each.costs and each.fast_costs]:
        lines += ["", "These could use `engine: fast`, with which a seed gives another run:", *gains]
    return "\n".join(lines)


def _gain(tried: Tried, costs: Costs, fast_costs: Costs) -> str:
    fast = replace(tried, costs=fast_costs)
    speed = f"{_rounded(costs.step_seconds / fast_costs.step_seconds)} times the steps/s"
    hours = f"{_rounded(fast.core_hours)} core-hours in place of {_rounded(tried.core_hours)}"
    return f"  {tried.candidate.label}: {speed}, and {hours}."


def _cells(tried: Tried) -> list[str]:
    candidate, costs = tried.candidate, tried.costs
    if costs is None:
        return [candidate.env, candidate.agent, "FAILED"] + [""] * (len(_HEADER) - 3)
    return [
        candidate.env,
        candidate.agent,
        _rounded(1 / costs.step_seconds),
        f"{costs.peak_bytes / 1e6:,.0f}",
        f"{costs.buffer_growth_bytes(candidate.spec) / 1e6:,.0f}" if costs.buffer_steps else "",
        _rounded(tried.hours_a_run),
        str(tried.cores),
        str(len(candidate.shares_left)),
        _rounded(tried.core_hours),
    ]


def _estimate(measured: list[Tried], is_whole_study: bool) -> list[str]:
    what = "the study" if is_whole_study else "the rows that have numbers"
    whole = sum(each.core_hours for each in measured)
    left = sum(each.core_hours_left for each in measured)
    lines = [
        f"A rough estimate for {what}: {_rounded(whole)} core-hours, of which {_rounded(left)} are still to train.",
        "It takes this machine's speed, and episodes as long as an untrained agent's.",
    ]
    if any(each.costs and each.costs.buffer_steps for each in measured):
        lines.append("`+ buffer MB` is the memory that the replay buffer adds by the end of a run.")
    if any(each.candidate.spec.stop_threshold for each in measured):
        lines.append("A run that stops at its threshold costs less.")
    if any(each.candidate.is_role for each in measured):
        lines.append("A game costs more, for its trained opponents' moves and its payoffs.")
    return lines


def _rounded(number: float) -> str:
    """Two significant digits, or a whole number from 10 on."""
    if number >= 10:
        return f"{number:,.0f}"
    return f"{float(f'{number:.2g}'):.6f}".rstrip("0").rstrip(".")

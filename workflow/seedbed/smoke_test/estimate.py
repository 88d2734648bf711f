"""The table with which `seedbed try` ends, and its estimate of a study's cost."""

from dataclasses import dataclass, replace

from seedbed.console import aligned
from seedbed.runners.smoke_test import CostEstimate
from seedbed.smoke_test.candidates import Candidate

_HEADER = ["env", "agent", "steps/s", "peak MB", "+ buffer MB", "hours a run", "cores", "runs", "core-hours"]


@dataclass(frozen=True)
class CandidateResult:
    """A candidate, and what its short run measured; None if that failed."""

    candidate: Candidate
    measured: CostEstimate | None
    # Of the same run on the fast engine, if it could move there.
    fast: CostEstimate | None = None

    @property
    def cores(self) -> int:
        """The cores that Snakemake sets aside for each run."""
        return int(self.candidate.options.resources["threads"] or 1)

    @property
    def hours_a_run(self) -> float:
        if self.measured is None:
            return 0.0
        return (self.measured.start_seconds + self.measured.run_seconds) / 3600

    @property
    def core_hours(self) -> float:
        return self.hours_a_run * self.cores * len(self.candidate.shares_left)

    @property
    def core_hours_left(self) -> float:
        return self.hours_a_run * self.cores * sum(self.candidate.shares_left)


def summary(tried: list[CandidateResult], is_whole_study: bool) -> str:
    """The text that `seedbed try` ends with: the table, the estimate, and what the estimate leaves out.

    :param is_whole_study: whether the candidates are all that the experiment has.
    """
    lines = aligned([_HEADER, *map(_cells, tried)], text_columns=2)
    succeeded = [each for each in tried if each.measured is not None]
    if succeeded:
        lines += ["", *_estimate(succeeded, is_whole_study and len(succeeded) == len(tried))]
    gains = [_gain(each, each.measured, each.fast) for each in tried if each.measured and each.fast]
    if gains:
        lines += ["", "These could use `engine: fast`, with which a seed gives another run:", *gains]
    return "\n".join(lines)


def _gain(tried: CandidateResult, measured: CostEstimate, fast_measured: CostEstimate) -> str:
    fast = replace(tried, measured=fast_measured)
    speed = f"{_rounded(measured.step_seconds / fast_measured.step_seconds)} times the steps/s"
    hours = f"{_rounded(fast.core_hours)} core-hours in place of {_rounded(tried.core_hours)}"
    return f"  {tried.candidate.label}: {speed}, and {hours}."


def _cells(tried: CandidateResult) -> list[str]:
    candidate, measured = tried.candidate, tried.measured
    if measured is None:
        return [candidate.env, candidate.agent, "FAILED"] + [""] * (len(_HEADER) - 3)
    return [
        candidate.env,
        candidate.agent,
        _rounded(1 / measured.step_seconds),
        f"{measured.peak_bytes / 1e6:,.0f}",
        "" if measured.buffer_bytes is None else f"{measured.buffer_bytes / 1e6:,.0f}",
        _rounded(tried.hours_a_run),
        str(tried.cores),
        str(len(candidate.shares_left)),
        _rounded(tried.core_hours),
    ]


def _estimate(succeeded: list[CandidateResult], is_whole_study: bool) -> list[str]:
    what = "the study" if is_whole_study else "the rows that have numbers"
    whole = sum(each.core_hours for each in succeeded)
    left = sum(each.core_hours_left for each in succeeded)
    lines = [
        f"A rough estimate for {what}: {_rounded(whole)} core-hours, of which {_rounded(left)} are still to train.",
        "It takes this machine's speed, and episodes as long as an untrained agent's.",
    ]
    if any(each.measured and each.measured.buffer_bytes is not None for each in succeeded):
        lines.append("`+ buffer MB` is the memory that the replay buffer adds by the end of a run.")
    if any(each.candidate.spec.stop_threshold for each in succeeded):
        lines.append("A run that stops at its threshold costs less.")
    if any(each.candidate.is_role for each in succeeded):
        lines.append("A game costs more, for its trained opponents' moves and its payoffs.")
    return lines


def _rounded(number: float) -> str:
    """Two significant digits, or a whole number from 10 on."""
    if number >= 10:
        return f"{number:,.0f}"
    return f"{float(f'{number:.2g}'):.6f}".rstrip("0").rstrip(".")

"""The words of the tables' column `note`. They are only written, and never read back."""

from collections.abc import Collection

from seedbed.stats.inference.caveats import Caveat, Method

ENOUGH_RUNS = 5

_CAVEATS = {
    Caveat.ONE_RUN: "no interval: one run",
    Caveat.NO_SPREAD: "no interval: all runs score the same",
    Caveat.NO_BOUNDS: "as `auto`: `bounded` needs both bounds",
    Caveat.APPROXIMATE_NEAR_A_BOUND: "approximate: runs lie at a ceiling or floor",
    Caveat.APPROXIMATE_FEW_RUNS: f"approximate: fewer than {ENOUGH_RUNS} runs",
    Caveat.APPROXIMATE_PERCENTILE: "approximate: the percentile bootstrap is too narrow with few seeds",
    Caveat.APPROXIMATE_MEDIAN: "approximate: a median of env means is biased",
    Caveat.APPROXIMATE_CAPPED: "approximate: scores are capped at 1",
    Caveat.UNEQUAL_COUNTS: "unequal counts of runs: each env weighs the same",
    Caveat.SURVIVORS: "without the runs that diverged",
    Caveat.BEST_OF_SWEEP: "best of its sweep, chosen after the fact",
    Caveat.UNSEEN_FAILURES: "undecided only since more runs could show failures",
    Caveat.SEQUENTIAL: "seeds were added until decided: only the verdict and the adjusted interval allow for that",
}
# The others are the usual ones.
_METHODS = {Method.GAFFKE: "Gaffke's interval", Method.MOVER: "intervals combined by MOVER"}


def join_notes(*notes: str) -> str:
    return "; ".join(note for note in notes if note)


def note_on(caveats: Collection[Caveat], method: Method | None = None, level: float = 0.95) -> str:
    how = _METHODS.get(method, "") if method else ""
    if method == Method.ORDER:
        how = f"order statistics: a {level:.0%} interval"
    return join_notes(how, *(text for caveat, text in _CAVEATS.items() if caveat in caveats))

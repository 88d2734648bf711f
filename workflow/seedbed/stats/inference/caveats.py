"""How an interval was made, and what a reader must know of it."""

from collections.abc import Collection
from enum import Enum, auto

ENOUGH_RUNS = 5


class Method(Enum):
    T = auto()
    GAFFKE = auto()
    PERCENTILE = auto()
    # t times the stratified bootstrap's standard error.
    BOOTSTRAP_T = auto()
    # Order statistics, for a median.
    ORDER = auto()
    WELCH = auto()
    # Intervals of each side, or of each env, combined by the method of variance estimates recovery.
    MOVER = auto()


class Caveat(Enum):
    ONE_RUN = auto()
    NO_SPREAD = auto()
    # `interval: bounded` was asked for, and a bound is missing.
    NO_BOUNDS = auto()
    # The config asks for a symmetric interval where `auto` would take Gaffke's.
    APPROXIMATE_NEAR_A_BOUND = auto()
    APPROXIMATE_FEW_RUNS = auto()
    APPROXIMATE_PERCENTILE = auto()
    APPROXIMATE_MEDIAN = auto()
    APPROXIMATE_CAPPED = auto()
    UNEQUAL_COUNTS = auto()
    SURVIVORS = auto()
    BEST_OF_SWEEP = auto()
    # The runs set the pair apart, and only failures that none of them has shown keep it undecided.
    UNSEEN_FAILURES = auto()
    # `decide` chose the number of seeds by looking at the scores, so only its own verdicts hold.
    SEQUENTIAL = auto()


APPROXIMATE = frozenset(caveat for caveat in Caveat if caveat.name.startswith("APPROXIMATE"))
# The words of the tables' column `note`. They are only written, and never read back.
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


def is_approximate(caveats: Collection[Caveat]) -> bool:
    """Whether an interval may cover the truth far less often than it claims."""
    return not APPROXIMATE.isdisjoint(caveats)


def join_notes(*notes: str) -> str:
    return "; ".join(note for note in notes if note)


def note_on(caveats: Collection[Caveat], method: Method | None = None, level: float = 0.95) -> str:
    how = _METHODS.get(method, "") if method else ""
    if method == Method.ORDER:
        how = f"order statistics: a {level:.0%} interval"
    return join_notes(how, *(text for caveat, text in _CAVEATS.items() if caveat in caveats))

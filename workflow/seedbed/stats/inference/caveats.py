"""How an interval was made, and what a reader must know of it. `notes.py` puts these into words."""

from collections.abc import Collection
from enum import Enum, auto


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


def is_approximate(caveats: Collection[Caveat]) -> bool:
    """Whether an interval may cover the truth far less often than it claims."""
    return not APPROXIMATE.isdisjoint(caveats)

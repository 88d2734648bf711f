"""The remarks in the tables' column `note`, and how to recognise them."""

ONE_RUN = "no interval: one run"
NO_SPREAD = "no interval: all runs score the same"
TIES = "approximate: runs tie at a ceiling or floor"
CROWDED = "approximate: runs crowd a bound"
CLIPPED = "approximate: clipped at a bound"
PERCENTILE = "approximate: the percentile bootstrap is too narrow with few seeds"
GAFFKE_FOR_TIES = "Gaffke's interval, as the runs tie"
NO_BOUNDS = "t interval: `bounded` needs both bounds"
PERMUTATION = "p is from a permutation test"
UNEQUAL_COUNTS = "unequal counts of runs: each env weighs the same"
SURVIVORS = "without the runs that diverged"
_AFTER_THE_FACT = "chosen after the fact"


def join_notes(*notes: str) -> str:
    return "; ".join(note for note in notes if note)


def best_of_sweep(agents: int) -> str:
    return f"best of {agents} in its sweep, {_AFTER_THE_FACT}"


def is_approximate(note: str) -> bool:
    """Whether a note, or a table's cell that holds it, calls its interval approximate."""
    return "approximate" in note


def is_chosen_after_the_fact(note: str) -> bool:
    """Whether the row is about the best agent of a sweep, whose score is flattered by that choice."""
    return _AFTER_THE_FACT in note


def is_from_permutation(note: str) -> bool:
    """Whether a comparison's p-value is from a permutation test, because neither agent's runs vary."""
    return PERMUTATION in note


def is_gaffkes_for_ties(note: str) -> bool:
    """Whether the interval follows from the bounds, because the runs tie."""
    return GAFFKE_FOR_TIES in note


def lacks_bounds(note: str) -> bool:
    """Whether `interval: bounded` was asked for, and could not be given."""
    return NO_BOUNDS in note

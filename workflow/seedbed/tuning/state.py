"""A search as plain values. Planning reads these, so this stays light."""

from typing import Any

from msgspec import field

from seedbed.records import Record

# A trial is evaluated at each tenth of its steps.
TENTHS = 10


class Dimension(Record, frozen=True):
    """The values that one key may take."""

    # "log", "uniform", "int" or "choice".
    kind: str
    # The two ends, or the choices.
    values: list[Any]


class SearchDesign(Record, frozen=True, omit_defaults=True):
    # In full runs.
    budget: int
    # By dotted key, in the config's order.
    space: dict[str, Dimension]
    # The agent's own value of each key, which trial 0 has. It may lie outside the space, or be None for "not set".
    own_values: dict[str, Any]
    # The tenth after which two thirds of the trials stop, or None.
    cut: int | None
    lower_is_better: bool
    # Whether a score is the mean of all evaluations, and not of the last three.
    by_area: bool
    # Whether trials are stopped at the cut and not paused, so that those that go on start afresh. Their own logs
    # then take the place of evaluations.
    restarts: bool = False


class Trial(Record, frozen=True):
    number: int
    wave: int
    values: dict[str, Any]


class TrialAssignment(Record, frozen=True):
    """Asks for a trial's run on one of the search's seeds to be trained up to a tenth of its steps."""

    trial: int
    # 0 for the search's first seed, and so on.
    seed_index: int
    tenths: int


class Observation(Record, frozen=True):
    """What came of an assignment. A later one of the same trial and seed replaces it."""

    assignment: TrialAssignment
    # The evaluation at each tenth. It is shorter than asked for if the run failed. Across envs, their normalised mean.
    curve: list[float]
    steps: int
    # "diverged" or "crashed", if it did.
    failure: str | None = None
    # Why it crashed.
    cause: str | None = None


class SearchState(Record, frozen=True):
    """A search after one of its decisions."""

    trials: list[Trial] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    # What the next round trains.
    assignments: list[TrialAssignment] = field(default_factory=list)
    # How many rounds have been observed.
    rounds: int = 0
    # The number of the winning trial, once the search is over.
    winner: int | None = None

    def values_of(self, trial: int, envs: int) -> dict[str, Any]:
        """What a trial lays over the agent's own settings, in a search on so many envs."""
        # Across envs, trial 0 has the first env's values on all, as the winner must be one setting.
        return self.trials[trial].values if trial or envs > 1 else {}


class SearchFindings(Record, frozen=True):
    """A search as far as it has come, for the files and the report."""

    # An env's name, or "all" for one search across `envs`.
    env: str
    envs: list[str]
    agent: str
    design: SearchDesign
    state: SearchState
    # The seed of each `seed_index`, and the steps of a full run on each env.
    seeds: list[int]
    steps: list[int]

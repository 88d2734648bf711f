"""Runs that are known only after others have ended.

Such runs come in rounds. Before each round, a decision reads the rounds before it, in a fixed order, and fills the
round's slots with runs. The store records each decision under a digest of all that it read. So a decision is made once,
and depends on neither the order in which jobs ended nor what else the store holds.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from seedbed.config.spec import RunReference, RunSpec
from seedbed.records import Record, as_plain, read_record, write_record
from seedbed.store.fingerprint import digest, fingerprint
from seedbed.store.result import RunResult
from seedbed.store.run import FORMAT, RunOptions, StoredRun


@dataclass(frozen=True)
class Slot:
    """The place of a run whose spec a decision will give."""

    # Unique among its decider's slots.
    name: str
    options: RunOptions
    # The link by which TensorBoard finds the run.
    live: Path


@dataclass(frozen=True)
class FilledSlot:
    slot: Slot
    spec: RunSpec
    run: StoredRun

    @cached_property
    def result(self) -> RunResult:
        return self.run.require_result()

    def reference(self) -> RunReference:
        """How later runs name this one, once it has ended."""
        return RunReference(self.run.fingerprint, self.result.weights_sha256)


class _DecisionFile(Record, frozen=True):
    choice: Any


@dataclass(frozen=True)
class Round:
    """A round whose runs are known."""

    number: int
    # What was decided, as plain data that only its decider understands.
    choice: Any
    # Where the store records the choice.
    file: Path
    # By the slots' names. A slot that the decision left empty is not among them.
    filled: dict[str, FilledSlot]

    def has_ended(self) -> bool:
        """Whether all of the round's runs have a result."""
        return all(each.run.has_ended() for each in self.filled.values())

    def record(self) -> None:
        """Stores the decision, unless it is there."""
        if not self.file.exists():
            write_record(self.file, _DecisionFile(self.choice), FORMAT, durable=True)


class Decider(Protocol):
    """What a game, or any other source of runs in rounds, tells the mechanism. Each method is a pure function."""

    @property
    def store(self) -> str: ...

    def settings_digest(self) -> str:
        """Names every setting that the decisions depend on."""

    def slots(self, folder: Path, number: int) -> list[Slot]:
        """The slots of a round, for the experiment whose results are in `folder`."""

    def measurements(self, rounds: list[Round]) -> Any | None:
        """What else the next decision reads of the last of these rounds, as plain data; None until it is all there."""

    def decide(self, earlier: list[Round]) -> Any:
        """The choice for the round after these, as plain data."""

    def fill(self, earlier: list[Round], choice: Any) -> dict[str, RunSpec]:
        """The spec that a choice gives each slot, by the slot's name."""


def known_rounds(decider: Decider, folder: Path, last: int) -> list[Round]:
    """The rounds up to `last` that the store's runs settle by now. It writes nothing."""
    store = Path(decider.store)
    rounds: list[Round] = []
    key = decider.settings_digest()
    for number in range(last + 1):
        if rounds:
            evidence = _evidence(decider, rounds)
            if evidence is None:
                break
            key = digest([key, evidence])
        file = store / "decisions" / f"{key}.json"
        choice = read_record(file, _DecisionFile, FORMAT).choice if file.exists() else decider.decide(rounds)
        specs = decider.fill(rounds, choice)
        filled = {
            slot.name: FilledSlot(slot, specs[slot.name], StoredRun(store / fingerprint(specs[slot.name])))
            for slot in decider.slots(folder, number)
            if slot.name in specs
        }
        rounds.append(Round(number, choice, file, filled))
    return rounds


def _evidence(decider: Decider, rounds: list[Round]) -> Any | None:
    """What the last of these rounds came to, or None until it is over."""
    if not rounds[-1].has_ended():
        return None
    measurements = decider.measurements(rounds)
    if measurements is None:
        return None
    runs = [[as_plain(each.reference()), each.result.status] for each in rounds[-1].filled.values()]
    return [runs, measurements]

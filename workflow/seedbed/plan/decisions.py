"""Runs that are known only after others have ended.

Such runs come in rounds. Before each round, a decision reads the rounds before it, in a fixed order, and fills the
round's slots with runs. The store records each decision under a digest of all that it read. So a decision is made once,
and depends on neither the order in which jobs ended nor what else the store holds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from seedbed.config.fingerprint import digest, fingerprint
from seedbed.config.spec import RunReference, RunSpec
from seedbed.plan.runs import Requests, RunName, StoredSource, TrainedRun
from seedbed.records import Record, as_plain, read_record, read_record_if_intact, write_record
from seedbed.results.finished import finished_run, is_finished
from seedbed.results.layout import Layout
from seedbed.store.result import Outcome
from seedbed.store.run import FORMAT, RunOptions, StoredRun
from seedbed.store.state import LastFailure, StoppedTrial


@dataclass(frozen=True)
class Publication:
    """What makes a slot's run one of the experiment's own, with a folder under `runs/` and rows in the tables."""

    name: RunName
    requests: Requests
    # The agent's entry in the config, for messages.
    place: str


@dataclass(frozen=True)
class Slot:
    """The place of a run whose spec a decision will give."""

    # Unique among its decider's slots.
    name: str
    options: RunOptions
    # The link by which TensorBoard finds the run.
    live: Path
    publication: Publication | None = None


@dataclass(frozen=True)
class RunAssignment:
    """What a decision puts into a slot."""

    spec: RunSpec
    # Takes the agent's place in messages and in callbacks' paths.
    name: str | None = None
    # The run pauses or stops once it has passed this step.
    cut_at: int | None = None
    # Whether a crash is an answer, and no failure of the command.
    may_crash: bool = False


@dataclass(frozen=True)
class FilledSlot:
    slot: Slot
    assignment: RunAssignment
    run: StoredRun
    # Its folder in the results, if the slot has a publication.
    published: Path | None = None

    @property
    def spec(self) -> RunSpec:
        return self.assignment.spec

    @property
    def options(self) -> RunOptions:
        options, name = self.slot.options, self.assignment.name
        if name is None:
            return options
        return replace(options, agent=name, label=f"{options.env}/{name}/seed-{self.spec.seed}")

    def has_reached_its_end(self) -> bool:
        """Whether the run has ended, or has come as far as the slot asks."""
        cut_at = self.assignment.cut_at
        stopped = self.run.read(StoppedTrial) or StoppedTrial()
        return self.has_ended() or (cut_at is not None and max(self.run.checkpoint_step(), stopped.steps) >= cut_at)

    def crash(self) -> str | None:
        """Why the run failed, if that would happen again and the slot takes it for an answer."""
        failure = self.run.read(LastFailure)
        if failure and self.assignment.may_crash and not failure.is_transient:
            return failure.error
        return None

    def forget_crash(self) -> None:
        self.run.remove(LastFailure)

    def needs_training(self) -> bool:
        return not self.has_reached_its_end() and not self.crash()

    def has_ended(self) -> bool:
        return is_finished(self.run, self.published)

    @cached_property
    def result(self) -> Outcome:
        finished = finished_run(self.run, self.published)
        if finished is None:
            raise self.run.unfinished_error()
        return finished.outcome

    def reference(self) -> RunReference:
        """How later runs name this one, once it has ended."""
        return RunReference(self.run.fingerprint, self.result.digest)

    def as_trained_run(self) -> TrainedRun | None:
        """None for a slot without a publication."""
        publication, options = self.slot.publication, self.slot.options
        if publication is None:
            return None
        source = StoredSource(str(self.run.folder), options.code)
        return TrainedRun(publication.name, source, self.spec, options, publication.requests, publication.place)


class _DecisionFile(Record, frozen=True):
    choice: Any


@dataclass(frozen=True)
class Round:
    """A round whose runs are known."""

    number: int
    # What was decided, as plain data that only its decider understands.
    choice: Any
    # Where the store records the choice, and where the results keep a copy.
    file: Path
    copy: Path
    # By the slots' names. A slot that the decision left empty is not among them.
    filled: dict[str, FilledSlot]

    def has_ended(self) -> bool:
        """Whether all of the round's runs have a result."""
        return all(each.has_ended() for each in self.filled.values())

    def outcomes(self) -> list[Any]:
        """What tells this round's ended runs from any others, as plain data."""
        return [[as_plain(each.reference()), each.result.status] for each in self.filled.values()]

    def record(self) -> None:
        """Stores the decision, unless it is there."""
        if not self.file.exists():
            write_record(self.file, _DecisionFile(self.choice), FORMAT, durable=True)

    def publish(self) -> None:
        """Lets the results stand without the store."""
        if read_record_if_intact(self.copy, _DecisionFile) != _DecisionFile(self.choice):
            write_record(self.copy, _DecisionFile(self.choice), FORMAT)


class Decider(Protocol):
    """What a game, or any other source of runs in rounds, tells the mechanism. Each method is a pure function.

    `folder` is that of the experiment's results.
    """

    @property
    def store(self) -> str: ...

    @property
    def title(self) -> str:
        """Its name in messages."""

    @property
    def last_round(self) -> int: ...

    def settings_digest(self) -> str:
        """Names every setting that the decisions depend on."""

    def slots(self, folder: Path, number: int) -> list[Slot]:
        """The slots of a round."""

    def evidence(self, folder: Path, rounds: list[Round]) -> list[Any] | None:
        """What the decision after these rounds reads that no earlier one did, as plain data; None until it is there."""

    def decide(self, earlier: list[Round]) -> Any | None:
        """The choice for the round after these, as plain data; None if only a `decide` job may work it out."""

    def fill(self, folder: Path, earlier: list[Round], choice: Any) -> dict[str, RunAssignment]:
        """The run that a choice gives each slot, by the slot's name."""

    def is_over(self, rounds: list[Round]) -> bool:
        """Whether these rounds leave nothing to decide, so that any later slots stay empty."""


def known_rounds(
    decider: Decider, folder: Path, last: int | None = None, decide: Callable[[list[Round]], Any] | None = None
) -> list[Round]:
    """The rounds whose runs have been decided by now. It writes nothing.

    :param folder: the experiment's results folder.
    :param last: the number of the last round that is wanted. None stands for all.
    :param decide: replaces the decider's own method. It takes the earlier rounds, and returns a choice or None.
    """
    store, layout = Path(decider.store), Layout(folder)
    rounds: list[Round] = []
    key = decider.settings_digest()
    for number in range((decider.last_round if last is None else last) + 1):
        if rounds and decider.is_over(rounds):
            break
        evidence = decider.evidence(folder, rounds)
        if evidence is None:
            break
        key = next_key(key, evidence)
        choice = recorded_choice(store, folder, key)
        if choice is None and (choice := (decide or decider.decide)(rounds)) is None:
            break
        assignments = decider.fill(folder, rounds, choice)
        slots = [slot for slot in decider.slots(folder, number) if slot.name in assignments]
        filled = {slot.name: _filled(slot, assignments[slot.name], store, layout) for slot in slots}
        rounds.append(Round(number, choice, decision_file(store, key), layout.decision(key), filled))
    return rounds


def next_key(key: str, evidence: list[Any]) -> str:
    """The key under which a round's decision is stored.

    :param key: that of the decision before, or the digest of the settings for the first.
    :param evidence: what the decision rests on, as plain data.
    """
    return digest([key, evidence]) if evidence else key


def decision_file(store: Path, key: str) -> Path:
    return store / "decisions" / f"{key}.json"


def recorded_choice(store: Path, folder: Path, key: str) -> Any | None:
    """Reads a decision from the store, or else from the results. None if neither has it.

    :param folder: the experiment's results folder.
    :param key: from `next_key`.
    """
    for file in (decision_file(store, key), Layout(folder).decision(key)):
        if file.exists():
            return read_record(file, _DecisionFile, FORMAT).choice
    return None


def _filled(slot: Slot, assignment: RunAssignment, store: Path, layout: Layout) -> FilledSlot:
    published = layout.run(slot.publication.name.key) if slot.publication else None
    return FilledSlot(slot, assignment, StoredRun(store / fingerprint(assignment.spec)), published)


def is_settled(decider: Decider, rounds: list[Round]) -> bool:
    """Whether these are all the rounds that there will be."""
    return len(rounds) > decider.last_round or (bool(rounds) and decider.is_over(rounds))


def published_runs(rounds: list[Round]) -> list[TrainedRun]:
    """The runs of these rounds that belong in the experiment's tables."""
    return [run for each in rounds for filled in each.filled.values() if (run := filled.as_trained_run())]

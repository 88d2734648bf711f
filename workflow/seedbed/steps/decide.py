"""The decide step: records which runs fill a round's slots."""

from functools import partial
from pathlib import Path

from seedbed.files import write_file
from seedbed.plan.decisions import Decider, FilledSlot, Round, known_rounds
from seedbed.plan.interim_analyses import SequentialTest
from seedbed.plan.jobs import Decide, SlotJob
from seedbed.results.layout import Layout
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.store.run import UnfinishedError
from seedbed.tuning.plan.rounds import Search


def decide(job: Decide) -> None:
    """Records the round's decision, and any before it that the store lacks."""
    decider, folder = job.decider, job.layout.folder
    if isinstance(decider, SequentialTest):
        from seedbed.steps.interim_analyses import next_analysis, record_analyses

        rounds = known_rounds(decider, folder, job.round, partial(next_analysis, decider, folder))
        record_analyses(decider, job.layout, rounds)
    elif isinstance(decider, Search):
        from seedbed.tuning.steps.trials import next_choice

        rounds = known_rounds(decider, folder, job.round, partial(next_choice, decider, folder))
    else:
        rounds = known_rounds(decider, folder, job.round)
    for each in rounds:
        each.record()
    require_rounds(decider, folder, job.round)
    write_file(job.output, b"")


def require_rounds(decider: Decider, folder: Path, last: int) -> list[Round]:
    """Like `known_rounds`, but raises UnfinishedError if one up to `last` is missing, and says what it waits for."""
    rounds = known_rounds(decider, folder, last)
    if len(rounds) > last or (rounds and decider.is_over(rounds)):
        return rounds
    if not rounds:
        raise UnfinishedError(f"{decider.title}: waits for runs that have not finished. `seedbed status` lists them.")
    raise unfinished_round(decider, folder, rounds[-1])


def filled_slot(job: SlotJob) -> FilledSlot | None:
    """None for a slot that its decision left empty."""
    rounds = require_rounds(job.decider, job.layout.folder, job.round)
    return rounds[job.round].filled.get(job.slot) if job.round < len(rounds) else None


def unfinished_round(decider: Decider, folder: Path, unfinished: Round) -> UnfinishedError:
    """The error for a round that lacks a run, a payoff or the decision after it."""
    place = f"{decider.title}: round {unfinished.number} is not finished."
    try:
        for each in unfinished.filled.values():
            if each.needs_training():
                each.run.require_result()
    except UnfinishedError as error:
        return UnfinishedError(f"{place} {error}")
    lacking = "Its payoffs have not all been played" if isinstance(decider, PlannedGame) else "Nothing was decided"
    return UnfinishedError(f"{place} {lacking}; see the logs in {Layout(folder).jobs}.")

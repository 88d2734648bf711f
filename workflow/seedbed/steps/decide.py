"""The decide step: records which runs fill a round's slots."""

from pathlib import Path

from seedbed.files import write_file
from seedbed.plan.decisions import Round, known_rounds
from seedbed.plan.game_rounds import PlannedGame
from seedbed.plan.jobs import Decide
from seedbed.results.layout import Layout
from seedbed.store.inputs import require_unchanged_inputs
from seedbed.store.run import UnfinishedError


def decide(job: Decide) -> None:
    """Records the round's decision, and any before it that the store lacks."""
    for each in require_rounds(job.decider, job.layout.folder, job.round):
        each.record()
    write_file(job.output, b"")


def require_rounds(decider: PlannedGame, folder: Path, last: int) -> list[Round]:
    """The rounds up to `last`, or an error that says what they still wait for."""
    for role in decider.game.roles:
        require_unchanged_inputs(role.spec)
    rounds = known_rounds(decider, folder, last)
    if len(rounds) <= last:
        raise unfinished_round(decider, folder, rounds[-1])
    return rounds


def unfinished_round(decider: PlannedGame, folder: Path, unfinished: Round) -> UnfinishedError:
    """The error for a round that lacks a member or a payoff."""
    place = f"{decider.game.name}, seed {decider.game.seed}: round {unfinished.number} is not finished."
    try:
        for each in unfinished.filled.values():
            each.run.require_result()
    except UnfinishedError as error:
        return UnfinishedError(f"{place} {error}")
    return UnfinishedError(f"{place} Its payoffs have not all been played; see the logs in {Layout(folder).jobs}.")

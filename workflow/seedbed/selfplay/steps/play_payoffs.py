"""The play_payoffs step: plays a share of the pairs that first meet after a round of a game."""

import os
from contextlib import chdir
from pathlib import Path

from msgspec.structs import replace

from seedbed.plan.jobs import PlayPayoffs
from seedbed.process.script import prepare_libraries
from seedbed.records import write_record
from seedbed.results.commands import commands_snapshot
from seedbed.runners.sb3.files import with_model_files
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.game import PayoffCell
from seedbed.selfplay.history import History, Pair
from seedbed.selfplay.plan.rounds import payoff_share
from seedbed.steps.attempts import run_heavy_job
from seedbed.steps.decide import require_rounds
from seedbed.store.guard import InputGuard
from seedbed.store.inputs import with_paths_from
from seedbed.usercode.copies import Copies
from seedbed.usercode.importer import project_folder
from seedbed.usercode.watch import watching


def play_payoffs(job: PlayPayoffs, on_cluster: bool = False) -> None:
    """Plays each pair that the store has no payoff of."""
    prepare_libraries(1)

    def work() -> None:
        # The game's code may change the working directory.
        game = replace(job.game, store=os.path.abspath(job.game.store))
        history = game.history(require_rounds(game, job.layout.folder, job.round))
        copies, role = Copies(history.store), history.game.roles[0]
        with watching(copies, copies.snapshot(commands_snapshot(job.layout))) as watch, chdir(os.curdir):
            guard = InputGuard(watch, history.store, role.spec, role.options.code)
            for pair in payoff_share(history, job.round, job.share):
                if not history.are_played([pair]):
                    cell = _play(history, pair)
                    guard.confirm()
                    write_record(history.cell_file(*pair), cell, durable=True)

    def progress() -> int:
        return len(list(Path(job.game.store).glob("payoffs/*.json")))

    run_heavy_job(job.output, on_cluster, work, progress)


def _play(history: History, pair: Pair) -> PayoffCell:
    from seedbed.runners.sb3.model.agents import prepare_torch
    from seedbed.runners.sb3.randomness import own_generators
    from seedbed.selfplay.match import Match
    from seedbed.selfplay.payoffs import play_cell
    from seedbed.selfplay.players import MixturePolicy
    from seedbed.usercode.importing import materialise

    game = history.game
    prepare_torch(Sb3Spec("ppo"))
    with own_generators(game.seed):  # A module may draw as it is imported.
        match = Match(**materialise(game.match))
    players = []
    for role, member in zip(match.roles, pair, strict=True):
        policy = materialise(with_paths_from(with_model_files(member.policy, history.store), project_folder()))
        players.append(MixturePolicy(match, role, [(policy, 1.0)], game.deterministic))
    return play_cell(match, players, game.episodes, game.seed)

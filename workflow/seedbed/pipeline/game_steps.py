"""The two heavy steps of a game: training a member, and playing a batch of payoff cells."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.files import read_json, write_file, write_json
from seedbed.pipeline.job import limit_math_threads
from seedbed.pipeline.train import train_run, within_resubmissions
from seedbed.selfplay.schedule import BATCHES, Slot, live_path
from seedbed.store.fingerprint import digest, require_unchanged_inputs
from seedbed.store.run import RunOptions, StoredRun


def _run_job(output: Path, on_cluster: bool, work: Callable[[], None], progress: Callable[[], int]) -> None:
    """On a cluster a job that gives up, and each that depends on it, ends well and leaves a `.failed` file."""
    if not on_cluster:
        work()
    elif any(output.parents[1].glob("round-*/*.failed")) or not within_resubmissions(output, progress, work):
        write_file(output.with_suffix(".failed"), b"")
        write_json(output, {})


def _open_history(output: Path, side: int | None) -> Any:
    game = read_json(output.parents[1] / "game.json")
    specs = [RunSpec(**role["spec"]) for role in game["roles"]]
    limit_math_threads(1 if side is None else specs[side].torch_threads)
    for spec in specs:
        require_unchanged_inputs(spec)
    from seedbed.selfplay.history import History  # It imports NumPy, which reads the limit on threads once.

    return History(output.parents[1])


def _round_of(output: Path) -> int:
    return int(output.parent.name.removeprefix("round-"))


def member_step(output: Path, on_cluster: bool) -> None:
    slot = Slot(_round_of(output), *map(int, output.stem.split("-")[1:]))
    link = Path(live_path(read_json(output.parents[1] / "game.json"), slot))

    def work() -> None:
        history = _open_history(output, slot.side)
        game, (spec, start) = history.game, history.assignment(slot)
        role = game["roles"][slot.side]
        label = f"{game['name']}/seed-{game['seed']}/{role['name']}/{slot.name(game)}"
        run = StoredRun.create(Path(game["store"]), spec, replace(RunOptions(**role["options"]), label=label))
        run.link_logs(link)
        result = train_run(run, on_cluster)
        # A zip holds times, so a member is known by its run and weights, not by its file's bytes.
        policy: dict[str, Any] = {
            "model": {
                "path": str(run.folder / "model.zip"),
                "sha256": digest([run.fingerprint, result["weights_sha256"]]),
            }
        }
        policy |= {"frame_stack": spec.frame_stack} if spec.frame_stack > 1 else {}
        write_json(output, {"stored": str(run.folder), "policy": start if result["status"] == "diverged" else policy})

    _run_job(output, on_cluster, work, lambda: StoredRun(link.resolve().parent).checkpoint_step())


def payoffs_step(output: Path, on_cluster: bool) -> None:
    def work() -> None:
        history = _open_history(output, None)
        pairs = history.new_cells(_round_of(output))[int(output.stem.removeprefix("payoffs-")) :: BATCHES]
        write_json(
            output, [{"row": r.name, "column": c.name} | _cell(history.game, r.policy, c.policy) for r, c in pairs]
        )

    store = Path(read_json(output.parents[1] / "game.json")["store"])
    _run_job(output, on_cluster, work, lambda: sum(1 for _ in store.glob("payoffs/*.json")))


def _cell(game: dict[str, Any], *policies: dict[str, Any]) -> dict[str, Any]:
    """Each cell is played once, and kept in the store."""
    code = [[role["spec"].get(key) for key in ("code_hash", "code_version", "depends_on")] for role in game["roles"]]
    key = digest([policies, code, *(game[name] for name in ("match", "episodes", "deterministic", "seed"))])
    file = Path(game["store"], "payoffs", f"{key}.json")
    if not file.exists():
        from seedbed.selfplay.match import Match
        from seedbed.selfplay.payoffs import play_cell
        from seedbed.selfplay.players import MixturePolicy
        from seedbed.training.agents import prepare_torch
        from seedbed.training.importing import materialise

        prepare_torch(RunSpec("ppo"))
        match = Match(**materialise(game["match"]))
        players = [
            MixturePolicy(match, role, [(materialise(p), 1.0)], game["deterministic"])
            for role, p in zip(match.roles, policies, strict=True)
        ]
        write_json(file, play_cell(match, players, game["episodes"], game["seed"]), durable=True)
    return read_json(file)

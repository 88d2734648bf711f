"""The video step. An env that cannot render, even by crashing its process, costs only a warning."""

import ctypes.util
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.files import read_json, read_json_or, write_json
from seedbed.names import folder_name, run_path
from seedbed.pipeline.layout import Layout
from seedbed.pipeline.present import load_findings
from seedbed.store.fingerprint import digest
from seedbed.store.user_code import is_installed

_GAME_EPISODES = 5


def _record_run(folder: Path, target: Path) -> None:
    from seedbed.training.agents import algorithm_class, load_trained
    from seedbed.training.envs.building import layers
    from seedbed.training.evaluation import play
    from seedbed.training.video import Film

    spec, film = RunSpec(**read_json(folder / "run.json")["spec"]), Film()
    trained = load_trained(algorithm_class(spec), folder / "model.zip")
    play(spec, trained, 1, "video", lambda env: film.add(layers(env)[-1].envs[0]))
    film.save(target)


def _record_game(folder: Path, target: Path) -> None:
    from seedbed.pipeline.loaded_game import LoadedGame
    from seedbed.selfplay.payoffs import play_episode
    from seedbed.training.video import MAX_FRAMES, Film

    game, film = LoadedGame(folder), Film()
    match, policies = game._match(render_mode="rgb_array"), [game.policy(role) for role in game.roles]
    for episode in range(_GAME_EPISODES):
        if len(film.frames) < MAX_FRAMES:
            play_episode(match, policies, episode, lambda: film.add(match.env))
    film.save(target)


def _wanted(layout: Layout) -> Iterator[tuple[str, str, Callable[[Path, Path], None], Path, Any]]:
    """Title, file, recorder, the folder that it reads, and what the video depends on."""
    findings = load_findings(layout)
    scores = findings.scores
    for (env, agent), runs in scores[(scores["status"] == "finished") & scores["score"].notna()].groupby(
        ["env", "agent"], sort=False
    ):
        median = runs.sort_values("score", kind="stable").iloc[(len(runs) - 1) // 2]
        title = f"{findings.label(agent)} on {findings.label(env)}, seed {median['seed']} (the median score)"
        folder = layout.run(run_path(env, agent, median["seed"]))
        yield title, f"videos/{folder_name(env)}/{folder_name(agent)}.mp4", _record_run, folder, median["fingerprint"]
    for name, game in findings.games.items():
        seed = game.rounds["seed"].iloc[0]
        folder = layout.game(f"{folder_name(name)}/seed-{seed}")
        title = f"{findings.label(name)}, seed {seed}: the final mixtures"
        yield (
            title,
            f"videos/{folder_name(name)}/final-pair.mp4",
            _record_game,
            folder,
            read_json(folder / "game.json")["members"],
        )


def _new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def video_step(layout: Layout) -> None:
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("MUJOCO_GL", "osmesa" if ctypes.util.find_library("OSMesa") else "egl")
    made_from = read_json_or(layout.work / "video_sources.json", {})
    index, worker = [], _new_worker()
    for title, file, record, folder, source in _wanted(layout) if is_installed("av") else ():
        try:
            if made_from.get(file) != digest(source) or not (layout.folder / file).exists():
                worker.submit(record, folder, layout.folder / file).result()
                made_from[file] = digest(source)
            index.append({"title": title, "file": file})
        except Exception as error:
            index.append({"title": title, "warning": f"No video of {title}: {str(error) or type(error).__name__}"})
            print(f"Warning: {index[-1]['warning']}", file=sys.stderr)
            worker = _new_worker() if isinstance(error, BrokenExecutor) else worker
    worker.shutdown()
    for path in set(layout.folder.glob("videos/*/*.mp4")) - {layout.folder / video.get("file", "") for video in index}:
        path.unlink()
    write_json(layout.work / "video_sources.json", made_from)
    write_json(layout.videos_index, index)

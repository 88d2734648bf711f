"""The video step. An env that cannot render, even by crashing its process, costs only a warning."""

import ctypes.util
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from seedbed.console import warn
from seedbed.failures import FailedError
from seedbed.files import read_json_or, write_json
from seedbed.plan.jobs import RecordVideos
from seedbed.records import as_plain, read_record, write_record
from seedbed.reporting.video import Video
from seedbed.reporting.wording import metric_name, sign_on
from seedbed.results.findings import load_findings
from seedbed.results.layout import GAME_RECORD, RUN_RECORD, Layout, game_key, run_key
from seedbed.results.record import GameRecord, TrainedRecord
from seedbed.status import Status
from seedbed.store.fingerprint import digest
from seedbed.store.user_code import is_installed

_GAME_EPISODES = 5


@dataclass(frozen=True)
class _Shot:
    """A video to record."""

    title: str
    target: Path
    # Takes the experiment's results, the folder of a run or a game, and the target.
    record: Callable[[Path, Path, Path], None]
    folder: Path
    # Changes when the video would.
    subject: str


def record_videos(job: RecordVideos) -> None:
    """Records the videos that are missing or out of date, and lists them all for the report."""
    layout = job.layout
    _render_without_a_screen()
    with job.stamping() as files:
        subjects = read_json_or(layout.video_subjects, {})
        shots = list(_shots(layout)) if is_installed("av") else []
        videos = []
        worker = _new_worker()
        for shot in shots:
            file = shot.target.relative_to(layout.folder).as_posix()
            try:
                if subjects.get(file) != shot.subject or not shot.target.exists():
                    worker.submit(_record, shot, layout.folder).result()
                    subjects[file] = shot.subject
                videos.append(Video(shot.title, file))
                files.append(shot.target)
            except Exception as error:
                warning = f"No video of {shot.title}: {str(error) or type(error).__name__}"
                warn(warning)
                videos.append(Video(shot.title, warning=warning))
                if isinstance(error, BrokenExecutor):
                    worker = _new_worker()
        worker.shutdown()
        for path in set(layout.videos.glob("*/*.mp4")) - set(files):
            path.unlink()
        write_json(layout.video_subjects, subjects)
        write_record(layout.videos_index, videos)
        files.append(layout.videos_index)


def _record(shot: _Shot, results: Path) -> None:
    """Only the worker's process knows the variables that its error may repeat."""
    try:
        shot.record(results, shot.folder, shot.target)
    except Exception as error:
        raise FailedError(str(error) or type(error).__name__) from None


def _render_without_a_screen() -> None:
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("MUJOCO_GL", "osmesa" if ctypes.util.find_library("OSMesa") else "egl")


def _new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _shots(layout: Layout) -> Iterator[_Shot]:
    findings = load_findings(layout)
    scores = findings.scores
    # A diverged run can have a score, the floor, but no model to play.
    scored = scores[(scores["status"] == Status.FINISHED) & scores["score"].notna()]
    for (env, agent), runs in scored.groupby(["env", "agent"], sort=False):
        worst_first = runs.sort_values("score", ascending=sign_on(findings, env) > 0, kind="stable")
        median = worst_first.iloc[(len(runs) - 1) // 2]
        which = f"the median {metric_name(findings, env)}"
        if ((scores["env"] == env) & (scores["agent"] == agent) & (scores["status"] == Status.DIVERGED)).any():
            which += " of the runs that did not diverge"
        title = f"{findings.label(agent)} on {findings.label(env)}, seed {median['seed']} ({which})"
        folder = layout.run(run_key(env, agent, median["seed"]))
        yield _Shot(title, layout.video(env, agent), _record_run, folder, digest(median["fingerprint"]))
    for name, game in findings.games.items():
        seed = game.rounds["seed"].iloc[0]
        title = f"{findings.label(name)}, seed {seed}: the final mixtures"
        folder = layout.game(game_key(name, seed))
        members = read_record(folder / GAME_RECORD, GameRecord).members
        yield _Shot(title, layout.video(name, "final-pair"), _record_game, folder, digest(as_plain(members)))


def _record_run(results: Path, folder: Path, target: Path) -> None:
    from seedbed.results.own_code import OwnCode
    from seedbed.training.agents import algorithm_class, load_trained
    from seedbed.training.envs.building import layers
    from seedbed.training.evaluation import play
    from seedbed.training.video import Film

    record = read_record(folder / RUN_RECORD, TrainedRecord)
    spec, film = record.run_spec(), Film()
    with OwnCode(results, record.code).in_use():
        trained = load_trained(algorithm_class(spec), folder / "model.zip")
        play(spec, trained, 1, "video", lambda env: film.add(layers(env)[-1].envs[0]))
    film.save(target)


def _record_game(results: Path, folder: Path, target: Path) -> None:
    from seedbed.results.loaded_game import LoadedGame
    from seedbed.selfplay.payoffs import play_episode
    from seedbed.training.video import MAX_FRAMES, Film

    game = LoadedGame(results, folder)
    match = game._match(render_mode="rgb_array")
    policies = [game.policy(role) for role in game.roles]
    film = Film()
    with game._code.in_use():
        for episode in range(_GAME_EPISODES):
            if len(film.frames) < MAX_FRAMES:
                play_episode(match, policies, episode, lambda: film.add(match.env))
    film.save(target)

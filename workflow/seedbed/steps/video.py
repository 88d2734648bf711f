"""The video step. An env that cannot render, even by crashing its process, costs only a warning."""

import ctypes.util
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from seedbed.config.fingerprint import digest
from seedbed.config.spec import RunSpec
from seedbed.console import warn
from seedbed.failures import FailedError
from seedbed.files import write_json
from seedbed.hashing import file_hash
from seedbed.plan.jobs import RecordVideos
from seedbed.process.calls import in_fork
from seedbed.process.preloading import preload
from seedbed.records import as_plain, read_record, write_record
from seedbed.reporting.html.video import Video
from seedbed.reporting.text.formatting import number
from seedbed.reporting.text.wording import join_names, metric_name, sign_on
from seedbed.results.findings import load_findings
from seedbed.results.folder import video_subjects
from seedbed.results.layout import GAME_RECORD, RUN_RECORD, Layout, game_key, run_key
from seedbed.results.manifests import Staging, read_manifest
from seedbed.results.policy import published_policy
from seedbed.results.record import GameRecord, TrainedRecord
from seedbed.runners.registry import policy_runner_for
from seedbed.stats.findings import Findings
from seedbed.status import Status
from seedbed.usercode.modules import is_installed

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
    specs: tuple[RunSpec, ...] = ()


def record_videos(job: RecordVideos) -> None:
    """Records the videos that are missing or out of date, and lists them all for the report."""
    layout = job.layout
    _render_without_a_screen()
    with job.publishing() as staged:
        subjects, videos = {}, []
        for shot in _shots(load_findings(layout, job.partial), layout) if is_installed("av") else []:
            file = shot.target.relative_to(layout.folder).as_posix()
            try:
                description = _keep_or_record(job, shot, file, staged)
                subjects[file] = shot.subject
                videos.append(Video(f"{shot.title}. {description}".strip(), file))
            except FailedError as error:
                warning = f"No video of {shot.title}: {error.cause}"
                warn(warning)
                videos.append(Video(shot.title, warning=warning))
        write_json(staged.layout.video_subjects, subjects)
        write_record(staged.layout.videos_index, videos)


def _keep_or_record(job: RecordVideos, shot: _Shot, file: str, staged: Staging) -> str:
    """Returns the video's description."""
    from seedbed.runners.video import description_of

    layout = job.layout
    is_intact = shot.target.exists() and file_hash(shot.target) in read_manifest(job.manifest).get(file, [])
    if is_intact and video_subjects(layout).get(file) == shot.subject:
        description = description_of(shot.target)
        if description or layout.without_models.exists():
            staged.keep([shot.target])
            return description
    target = staged.layout.folder / file
    _record_in_fork(shot, layout.folder, target)
    return description_of(target)


def _record_in_fork(shot: _Shot, results: Path, target: Path) -> None:
    preload(shot.specs)
    in_fork(partial(shot.record, results.absolute(), shot.folder.absolute(), target.absolute()))


def _render_without_a_screen() -> None:
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("MUJOCO_GL", "osmesa" if ctypes.util.find_library("OSMesa") else "egl")


def _shots(findings: Findings, layout: Layout) -> Iterator[_Shot]:
    scores = findings.scores
    # A diverged run can have a score, the floor, but no model to play.
    scored = scores[(scores["status"] == Status.FINISHED) & scores["score"].notna()]
    for (env, agent), runs in scored.groupby(["env", "agent"], sort=False):
        worst_first = runs.sort_values("score", ascending=sign_on(findings, env) > 0, kind="stable")
        median = worst_first.iloc[(len(runs) - 1) // 2]
        which = f"the median seed by {metric_name(findings, env)}"
        if len(runs) < ((scores["env"] == env) & (scores["agent"] == agent)).sum():
            which += ", of those that finished"
        title = f"{findings.label(agent)} on {findings.label(env)}, seed {median['seed']} ({which})"
        folder = layout.run(run_key(env, agent, median["seed"]))
        record = read_record(folder / RUN_RECORD, TrainedRecord)
        policy = published_policy(layout, record)
        if policy.spec.capabilities.plays:
            yield _Shot(title, layout.video(env, agent), _record_run, folder, policy.digest, (policy.spec,))
    for name, game in findings.games.items():
        if game.rounds.empty:
            continue
        # In a partial report, some seeds have not played every round.
        seed, last_round = game.rounds.sort_values("round", ascending=False, kind="stable")[["seed", "round"]].iloc[0]
        title = f"{findings.label(name)}, seed {seed}: the mixtures after round {last_round}"
        folder = layout.game(game_key(name, seed))
        members = read_record(folder / GAME_RECORD, GameRecord).members
        yield _Shot(title, layout.video(name, "final-pair"), _record_game, folder, digest(as_plain(members)))


def _record_run(results: Path, folder: Path, target: Path) -> None:
    from seedbed.results.own_code import OwnCode

    record = read_record(folder / RUN_RECORD, TrainedRecord)
    policy = published_policy(Layout(results), record)
    runner = policy_runner_for(policy.spec)
    with OwnCode(results, record.code, policy.files).in_use():
        filmed = runner.record_video(policy.spec, folder / runner.policy_file("final"))
    episode = "A typical episode" if filmed.is_typical else "One episode"
    filmed.film.save(target, f"{episode}, with a return of {number(filmed.episode_return)}.")


def _record_game(results: Path, folder: Path, target: Path) -> None:
    from seedbed.results.loaded_game import LoadedGame
    from seedbed.runners.video import VideoRecorder
    from seedbed.selfplay.payoffs import play_episode

    game = LoadedGame(results, folder)
    match = game._match(render_mode="rgb_array")
    policies = [game.policy(role) for role in game.roles]
    film = VideoRecorder()

    def on_step() -> bool:
        film.add(match.env)
        return True

    returns: list[str] = []
    with game._code.in_use():
        while len(returns) < _GAME_EPISODES and not film.is_full:
            play_episode(match, policies, len(returns), on_step)
            returns.append(number(match.role_return(game.roles[0])))
    film.save(target, f"The return of {game.roles[0]} in each episode: {join_names(returns)}.")

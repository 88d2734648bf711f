"""Where an experiment's files lie. `.work/` holds what steps hand to each other, and can always be made again."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from seedbed.importers.discovery import MERGED_NAME
from seedbed.names import folder_name

RESULTS_FORMAT = 2
# Raise this when work files change their form, or a step its results, so that they are made again.
WORK_VERSION = 17
TABLES = ("scores", "curves", "summary", "comparisons", "tests", "agents", "thresholds")
METRIC_TABLES = ("scores", "summary", "comparisons")
DECISIONS = "decisions"
ABLATIONS = "ablations"
RUN_RECORD = "run.json"
RUN_CSVS = ("scalars.csv", "progress.csv", "episodes.csv", "evaluations.csv")
RUN_FILES = (RUN_RECORD, MERGED_NAME, *RUN_CSVS)
GAME_RECORD = "game.json"
GAME_FILES = (GAME_RECORD, "payoff.csv", "mixtures.csv", "rounds.csv")
RESOLVED_CONFIG = "config.resolved.yaml"


def run_key(env: str, agent: str, seed: int | str) -> str:
    """A run's place below `runs/`, `live/` and `logs/`."""
    return f"{folder_name(env)}/{folder_name(agent)}/seed-{folder_name(str(seed))}"


def game_key(name: str, seed: int) -> str:
    """The place of one seed of a game below `games/`."""
    return f"{folder_name(name)}/seed-{seed}"


def member_file(role: str, member: str) -> str:
    """A member's model, below its game's folder."""
    return f"members/{folder_name(role)}/{folder_name(member)}.zip"


def role_folder(role: str, index: int, population: int) -> str:
    """The logs of a role's members, joined over the rounds, below its game's folder.

    :param index: the member's number within the population.
    :param population: how many members the role trains in a round.
    """
    if population > 1:
        return f"roles/{folder_name(role)}/{index}"
    return f"roles/{folder_name(role)}"


@dataclass(frozen=True)
class Layout:
    """The paths of `results/NAME`. `run` and `game` arguments are what `run_key` and `game_key` give."""

    folder: Path

    # Published files.

    @property
    def experiment_record(self) -> Path:
        return self.folder / "experiment.json"

    @property
    def format_file(self) -> Path:
        return self.folder / "format.json"

    @property
    def without_models(self) -> Path:
        """Is there in an archive that left the models out."""
        return self.folder / "without-models.txt"

    @property
    def resolved_config(self) -> Path:
        return self.folder / RESOLVED_CONFIG

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def tables(self) -> Path:
        return self.folder / "tables"

    def table(self, name: str) -> Path:
        return self.tables / f"{name}.csv"

    def metric_table(self, metric: str, name: str) -> Path:
        return self.tables / "metrics" / folder_name(metric) / f"{name}.csv"

    @property
    def headlines(self) -> list[Path]:
        return [self.tables / "headline.md", self.tables / "headline.tex"]

    @property
    def plots(self) -> Path:
        return self.folder / "plots"

    @property
    def paper(self) -> Path:
        return self.folder / "paper"

    @property
    def tensorboard(self) -> Path:
        return self.folder / "tensorboard"

    @property
    def videos(self) -> Path:
        return self.folder / "videos"

    def video(self, env: str, name: str) -> Path:
        return self.videos / folder_name(env) / f"{folder_name(name)}.mp4"

    @cached_property
    def runs(self) -> Path:
        return self.folder / "runs"

    def run(self, run: str) -> Path:
        return self.runs / run

    def published_runs(self) -> list[str]:
        """The key of each folder under `runs/`, whether or not the config still has that run."""
        return _keys(self.runs, "*/*/seed-*")

    def game(self, game: str) -> Path:
        return self.folder / "games" / game

    def published_games(self) -> list[str]:
        """The key of each folder under `games/`."""
        return _keys(self.folder / "games", "*/seed-*")

    def replaced(self, published: Path, number: int) -> Path:
        """Where a file or folder goes that is in a job's way, and that Seedbed must not delete."""
        place = self.folder / "replaced" / published.relative_to(self.folder)
        return place.with_stem(f"{place.stem}-{number}")

    def manifest(self, rule: str, key: str = "") -> Path:
        """Lists the files that a job wrote. Unlike a stamp, it outlasts `.work/`."""
        return self.folder.joinpath(".written", key, f"{rule}.json")

    def paper_manifests(self) -> list[Path]:
        """Of each figure and table that `paper/` has."""
        return sorted(self.folder.glob(".written/paper.*/*.json"))

    @cached_property
    def live(self) -> Path:
        return self.folder / "live"

    def live_member(self, game: str, role: str, member: str) -> Path:
        return self.live / "games" / game / folder_name(role) / member

    def decision(self, key: str) -> Path:
        """A copy of a decision that the store has recorded."""
        return self.folder / "decisions" / f"{key}.json"

    def designs(self, env: str) -> Path:
        return self.folder / "decisions" / "settings" / f"{folder_name(env)}.json"

    @property
    def commands(self) -> Path:
        return self.folder / "code" / "commands.json"

    def live_trials(self, env: str, agent: str) -> Path:
        return self.live / "tuning" / folder_name(env) / folder_name(agent)

    @property
    def tuning(self) -> Path:
        return self.folder / "tuning"

    def search(self, env: str, agent: str) -> Path:
        return self.tuning / folder_name(env) / folder_name(agent)

    def log(self, rule: str, key: str = "") -> Path:
        return self.folder / "logs" / key / f"{rule}.log"

    # Work files.

    @cached_property
    def work(self) -> Path:
        return self.folder / ".work"

    @property
    def lock(self) -> Path:
        return self.work / "lock"

    @property
    def lock_holder(self) -> Path:
        return self.work / "lock.json"

    @cached_property
    def jobs(self) -> Path:
        """Each job's input, named by its digest, with that job's marker and log where it publishes nothing."""
        return self.work / "jobs"

    def stamp(self, rule: str, key: str = "") -> Path:
        return self.work.joinpath("stamps", key, f"{rule}.json")

    @property
    def plan(self) -> Path:
        """Is written anew as each command starts, and so is newer than the outputs of every job that is due."""
        return self.work / "plan"

    def run_work(self, run: str) -> Path:
        return self.work / "runs" / run

    def points(self, run: str) -> Path:
        return self.run_work(run) / "points.pkl"

    def episodes(self, run: str) -> Path:
        return self.run_work(run) / "episodes.pkl"

    def attachments(self, run: str) -> Path:
        return self.run_work(run) / "attachments.pkl"

    def scores(self, run: str) -> Path:
        return self.run_work(run) / "scores.json"

    def run_manifests(self, run: str) -> list[Path]:
        """Of the jobs that write a run's folder. The one with its record comes first."""
        return [self.manifest(rule, run) for rule in ("merge_events", "export_csv")]

    def known_runs(self) -> set[str]:
        """The key of each run that has a folder, a live link or work files."""
        links = [key for key in _keys(self.live, "*/*/seed-*") if not key.startswith("games/")]
        return {*self.published_runs(), *links, *_keys(self.work / "runs", "*/*/seed-*")}

    @property
    def staging(self) -> Path:
        """Where jobs put their files together, before these take the published ones' place."""
        return self.work / "staging"

    def findings(self, partial: bool) -> Path:
        """A partial report may be written while `snakemake` runs, so its findings have a file of their own."""
        return self.work / ("partial-findings.pkl" if partial else "findings.pkl")

    @property
    def snapshot(self) -> Path:
        """Names the code that the command which holds the lock was started with."""
        return self.work / "snapshot.json"

    @property
    def conclusion(self) -> Path:
        """The report's answer, headline table and warnings, as text for the terminal."""
        return self.work / "conclusion.json"

    @property
    def videos_index(self) -> Path:
        return self.work / "video-index.json"

    @property
    def video_subjects(self) -> Path:
        return self.work / "video_sources.json"

    @property
    def previews(self) -> Path:
        return self.work / "previews"


def _keys(root: Path, pattern: str) -> list[str]:
    return sorted(path.relative_to(root).as_posix() for path in root.glob(pattern))

"""Tries each env and agent in another process, since the process that parses the Snakefile imports no torch."""

import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import field

from seedbed.bundle import CONDA_FILE, bundled, forked_command
from seedbed.config.fingerprint import digest
from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.plan.plan import Plan
from seedbed.records import Record, as_plain, read_record, read_record_if_intact, write_record
from seedbed.selfplay.game import Game
from seedbed.store.repeatability import note_own_world, note_unrepeatable, unseeded_warning
from seedbed.store.run import RunOptions
from seedbed.usercode.sources import SourceFile

# Raise this when the checks grow, so that what passed the earlier ones is tried again.
_CHECKS_VERSION = 4
# Part of the name of the folder in which reports find a run's notes, so it cannot change.
_NOTES_SALT = 2


class Note(Record, frozen=True):
    """What a check that passed has found."""

    # Whether two copies of the env were tried in one process. A check fails if they disturb each other.
    has_own_world: bool = False
    # Whether two new copies of the env gave the same under one seed.
    repeats: bool = True
    # The user's modules outside the working directory that the checks have imported, for the snapshot.
    outside_modules: list[SourceFile] = field(default_factory=list)


class AgentCheck(Record, frozen=True, tag=True):
    """One agent on one env. The places are those in the config, for messages."""

    env_place: str
    agent_place: str
    spec: RunSpec
    options: RunOptions
    # Those that change the env.
    tests: dict[str, EvaluationRequest]

    @property
    def env_name(self) -> str:
        return self.options.env

    def note_file(self, store: Path) -> Path:
        # The names fill the callbacks' placeholders.
        rest = [_CHECKS_VERSION, self.options.env, self.options.agent, self.options.writers, as_plain(self.tests)]
        return _notes_folder(store, self.spec) / f"{digest(rest)}.json"


class GameCheck(Record, frozen=True, tag=True):
    game: Game

    @property
    def env_name(self) -> str:
        return self.game.name

    def note_file(self, store: Path) -> Path:
        writers = [role.options.writers for role in self.game.roles]
        return store / "checked" / f"{digest([_CHECKS_VERSION, self.game.settings_digest(), writers])}.json"


class Checks(Record, frozen=True):
    checks: list[AgentCheck | GameCheck]
    # Gets the Results.
    results_file: str


class CheckResults(Record, frozen=True):
    """The note of each check that passed, by its index, and the message of the first that failed."""

    notes: list[tuple[int, Note]]
    failure: str | None = None


@dataclass(frozen=True)
class CondaEnvironment:
    """Where jobs run, if that is not where Snakemake does."""

    file: Path
    # Changes with the file's text.
    digest: str
    # Gives the shell command that runs a step's script there. It builds the environment if need be.
    command: Callable[[str], str]


def precheck(
    plan: Plan, conda: CondaEnvironment | None = None, before_trying: Callable[[], None] | None = None
) -> list[str]:
    """Raises at the first mistake, and else gives warnings. The store notes what has passed, so it is tried once."""
    checks = {check.note_file(plan.experiment.store): check for check in _checks(plan)}
    if conda:
        checks = {file.with_stem(f"{file.stem}-{conda.digest}"): check for file, check in checks.items()}
    notes = {file: note for file in checks if (note := read_record_if_intact(file, Note)) is not None}
    untried = {file: check for file, check in checks.items() if file not in notes}
    if untried:
        if before_trying:
            before_trying()
        results = _run_checks(list(untried.values()), plan.experiment.source, conda)
        files = list(untried)
        for index, note in results.notes:
            file = files[index]
            notes[file] = note
            if isinstance(check := untried[file], AgentCheck):
                _note_for_jobs(plan.experiment.store, check.spec, note)
            write_record(file, note)
        if results.failure is not None:
            raise UserError(f"{plan.experiment.source}: {results.failure}{_where(conda)}")
    unseeded = [check.env_name for file, check in checks.items() if not notes[file].repeats]
    return [unseeded_warning(env_name) for env_name in dict.fromkeys(unseeded)]


def _note_for_jobs(store: Path, spec: RunSpec, note: Note) -> None:
    if note.has_own_world:
        note_own_world(store, spec)
    if not note.repeats:
        note_unrepeatable(store, spec)


def imported_in_precheck(plan: Plan) -> set[SourceFile]:
    """Modules of the runs to train that neither their source nor a search of the project leads to."""
    if not plan.code.present.files:
        return set()
    files = [check.note_file(plan.experiment.store) for check in _checks(plan)]
    notes = [read_record_if_intact(each, Note) for file in files for each in file.parent.glob(f"{file.stem}*.json")]
    return {file for note in notes if note is not None for file in note.outside_modules}


def report_warnings(store: Path, spec: RunSpec, env_name: str) -> list[str]:
    """What the precheck found about a run."""
    notes = [read_record_if_intact(file, Note) for file in _notes_folder(store, spec).glob("*.json")]
    if any(note is not None and not note.repeats for note in notes):
        return [unseeded_warning(env_name)]
    return []


def _notes_folder(store: Path, spec: RunSpec) -> Path:
    """One for all seeds and budgets."""
    return store / "checked" / digest([_NOTES_SALT, replace(spec, seed=0, steps=None).to_dict()])


def _run_checks(checks: list[AgentCheck | GameCheck], source: str, conda: CondaEnvironment | None) -> CheckResults:
    with tempfile.TemporaryDirectory() as folder:
        request, results = Path(folder, "checks.json"), Path(folder, "results.json")
        write_record(request, Checks(checks, str(results)))
        command = [*forked_command("precheck"), str(request)]
        if conda:
            command = ["bash", "-c", f"{conda.command('precheck')} {shlex.quote(str(request))}"]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        if results.exists():
            return read_record(results, CheckResults)
    problem = f"trying the envs and agents ended with code {ran.returncode}.\n{ran.stderr[-2000:]}"
    raise UserError(f"{source}: {problem}{_where(conda)}")


def _where(conda: CondaEnvironment | None) -> str:
    if conda is None:
        return ""
    if conda.file == bundled(CONDA_FILE) and not conda.file.is_relative_to(Path.cwd()):
        return f"\nJobs run in a conda environment. To add a package, run `seedbed init .` and edit {CONDA_FILE}."
    return f"\nJobs run in the conda environment of {CONDA_FILE}. If it lacks a package, add it there."


def _checks(plan: Plan) -> list[AgentCheck | GameCheck]:
    """Only what is still to train, so that finished results can be drawn on a machine that lacks their envs."""
    checks: list[AgentCheck | GameCheck] = []
    seen = set()
    for run in plan.runs_to_try():
        pairing = run.name.env, run.name.agent
        # Each seed may start from a file of its own.
        if (pairing in seen and run.spec.init_from is None) or not plan.needs_training(run):
            continue
        seen.add(pairing)
        check = AgentCheck(
            env_place=f"envs.{run.name.env}",
            agent_place=f"{run.place}: on {run.name.env}",
            spec=replace(run.spec, steps=None),
            options=run.options,
            tests={name: test for name, test in run.requests.tests.items() if test.env_keys()},
        )
        checks.append(check)
    one_seed_each = {each.game.name: each.game for each in plan.games if not each.is_published(plan.layout)}
    return checks + [GameCheck(game) for game in one_seed_each.values()]

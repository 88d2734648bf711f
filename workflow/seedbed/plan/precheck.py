"""What the precheck tries, and the store's notes on what it has found."""

from dataclasses import replace
from pathlib import Path

from msgspec import field

from seedbed.config.fingerprint import digest
from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.plan.plan import Plan
from seedbed.records import Record, as_plain, read_record_if_intact
from seedbed.runners.registry import AnySpec
from seedbed.selfplay.game import Game
from seedbed.store.repeatability import unseeded_warning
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
    spec: AnySpec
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


def imported_in_precheck(plan: Plan) -> set[SourceFile]:
    """Modules of the runs to train that neither their source nor a search of the project leads to."""
    if not plan.code.present.files:
        return set()
    files = [check.note_file(plan.experiment.store) for check in checks_of(plan)]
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


def checks_of(plan: Plan) -> list[AgentCheck | GameCheck]:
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

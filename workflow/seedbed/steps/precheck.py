"""The precheck: tries each env and agent, before any job starts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from seedbed.bundle import CONDA_FILE, bundled, by_fork_server
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.failures import FailedError
from seedbed.plan.plan import Plan
from seedbed.plan.precheck import AgentCheck, GameCheck, Note, checks_of
from seedbed.process.calls import Launcher, in_fork, in_new_process
from seedbed.process.preloading import preload
from seedbed.process.script import heavy_imports
from seedbed.records import Record, as_plain, from_plain, read_record_if_intact, write_record
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.history import member_spec
from seedbed.store.inputs import rooted
from seedbed.store.repeatability import env_digest, note_own_world, note_unrepeatable, unseeded_warning
from seedbed.usercode.copies import Copies
from seedbed.usercode.watch import FileWatch, watching
from seedbed.variables import hide_variables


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
    # It builds the environment if need be.
    launcher: Launcher


def precheck(
    plan: Plan, conda: CondaEnvironment | None = None, before_trying: Callable[[], None] | None = None
) -> list[str]:
    """Raises at the first mistake, and else gives warnings. The store notes what has passed, so it is tried once."""
    checks = {check.note_file(plan.experiment.store): check for check in checks_of(plan)}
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


def _where(conda: CondaEnvironment | None) -> str:
    if conda is None:
        return ""
    if conda.file == bundled(CONDA_FILE) and not conda.file.is_relative_to(Path.cwd()):
        return f"\nJobs run in a conda environment. To add a package, run `seedbed init .` and edit {CONDA_FILE}."
    return f"\nJobs run in the conda environment of {CONDA_FILE}. If it lacks a package, add it there."


def _run_checks(checks: list[AgentCheck | GameCheck], source: str, conda: CondaEnvironment | None) -> CheckResults:
    try:
        return in_new_process(
            partial(run_checks, checks), StringIO(), launcher=conda.launcher if conda else by_fork_server
        )
    except FailedError as error:
        raise UserError(f"{source}: while the envs and agents were tried, {error}{_where(conda)}") from None


def run_checks(checks: list[AgentCheck | GameCheck]) -> CheckResults:
    """Writes down what each check found, up to the first failure.

    Each env is tried in a fork, since its code may change the process, as by `os.chdir`.
    """
    by_env: dict[str, list[int]] = {}
    for index, check in enumerate(checks):
        by_env.setdefault(_place(check), []).append(index)
    notes: list[tuple[int, Note]] = []
    failure = None
    with TemporaryDirectory() as folder, watching(Copies(Path(folder)), []) as watch:
        preload(check.spec for check in checks if isinstance(check, AgentCheck))
        for place, indices in by_env.items():
            try:
                results = in_fork(partial(_check_all, checks, indices, watch))
            except FailedError as error:
                results = CheckResults([], f"{place}: while it was tried, {error}")
            notes += _with_repeatability(checks, results.notes)
            if failure := results.failure:
                break
    return CheckResults(notes, failure)


def repeats_itself(spec: RunSpec) -> bool:
    """Whether the env gives the same in two new processes. Call it before the user's code is imported."""
    from seedbed.runners.sb3.smoke_test.env_trial import seeded_outcomes

    first, second = (in_fork(partial(seeded_outcomes, Sb3Spec.of(spec))) for _ in range(2))
    return all(one == other for one, other in zip(first, second, strict=False))


def _place(check: AgentCheck | GameCheck) -> str:
    return f"games.{check.game.name}" if isinstance(check, GameCheck) else check.env_place


def _check_all(checks: list[AgentCheck | GameCheck], indices: list[int], watch: FileWatch) -> CheckResults:
    notes: list[tuple[int, Note]] = []
    tried_envs: dict[str, Note] = {}
    for index, check in {index: _with_absolute_paths(checks[index]) for index in indices}.items():
        try:
            note = _check_game(check) if isinstance(check, GameCheck) else _check_agent(check, tried_envs)
        except UserError as error:
            return CheckResults(notes, hide_variables(str(error)))
        outside = [each.file for each in watch.seen().imports if each.file.absolute]
        notes.append((index, replace(note, outside_modules=outside)))
    return CheckResults(notes)


def _with_absolute_paths(check: AgentCheck | GameCheck) -> AgentCheck | GameCheck:
    return from_plain(rooted(as_plain(check), Path.cwd()), type(check))


def _with_repeatability(checks: list[AgentCheck | GameCheck], notes: list[tuple[int, Note]]) -> list[tuple[int, Note]]:
    repeats: dict[str, bool] = {}
    found = []
    for index, note in notes:
        if spec := _spec_to_repeat(checks[index]):
            name = env_digest(spec)
            with suppress(FailedError):  # The run meets the same fault, and reports it.
                if name not in repeats:
                    repeats[name] = repeats_itself(spec)
                note = replace(note, repeats=repeats[name])
        found.append((index, note))
    return found


def _spec_to_repeat(check: AgentCheck | GameCheck) -> RunSpec | None:
    """Gymnasium's own envs are known to repeat, and one with `replay: false` is spared the steps."""
    from seedbed.runners.sb3.envs.base import is_stock

    if isinstance(check, GameCheck):
        for role in check.game.roles:
            if role.options.replay and not role.fixed:
                return member_spec(role.spec, [({}, 1.0)], {}, 0)  # Against a random opponent.
        return None
    if not check.options.replay or (is_stock(Sb3Spec.of(check.spec)) and not check.spec.env_import_paths()):
        return None
    return check.spec


def _check_game(check: GameCheck) -> Note:
    with heavy_imports():
        from seedbed.selfplay.precheck import check_game

    with _failing_at(_place(check)):
        check_game(check.game)
    return Note()


def _check_agent(check: AgentCheck, tried_envs: dict[str, Note]) -> Note:
    """`tried_envs` spares agents that meet an env in the same way from trying it again."""
    with heavy_imports():
        from seedbed.runners.sb3.smoke_test.first_update import check_first_update
        from seedbed.runners.sb3.smoke_test.precheck import check_agent, check_spaces_of_tests
        from seedbed.runners.sb3.smoke_test.shared_world import may_share_a_world
        from seedbed.runners.sb3.training.callbacks import build_callbacks

    spec = Sb3Spec.of(check.spec)
    wrappers = [spec.env_wrappers, spec.wrappers, spec.vec_wrappers]
    key = repr([check.env_place, spec.env_kwargs, wrappers, may_share_a_world(spec)])
    if key not in tried_envs:
        tried_envs[key] = _check_env(check)
    with _failing_at(check.agent_place):
        check_agent(spec, check.options.writers)
        build_callbacks(spec, check.options)
        if check.options.replay:  # Else the env's steps may be costly.
            check_first_update(spec)
    with _failing_at(check.env_place):
        check_spaces_of_tests(spec, check.tests)
    return tried_envs[key]


def _check_env(check: AgentCheck) -> Note:
    from seedbed.runners.sb3.smoke_test.precheck import check_bare_env, check_wrapped_env
    from seedbed.runners.sb3.smoke_test.shared_world import may_share_a_world, shared_world_error, shares_world

    spec = Sb3Spec.of(check.spec)
    with _failing_at(check.env_place):
        check_bare_env(spec, check.tests)
        for each in [spec, *(test.applied_to(spec) for test in check.tests.values())]:
            if may_share_a_world(each) and shares_world(each):
                raise shared_world_error(each, check.options.env)
    if spec.wrappers:
        with _failing_at(check.agent_place):
            check_wrapped_env(spec)
    return Note(has_own_world=may_share_a_world(spec))


@contextmanager
def _failing_at(place: str) -> Iterator[None]:
    from seedbed.runners.sb3.smoke_test.precheck import describe_failure

    try:
        yield
    except Exception as error:
        raise UserError(f"{place}: {describe_failure(error)}") from None

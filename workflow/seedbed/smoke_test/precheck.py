"""The first level: tries each env, agent and game before any job starts.

That takes another process, since the one that parses the Snakefile imports no torch.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from seedbed.bundle import CONDA_FILE, bundled, fork_client_command
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.failures import FailedError
from seedbed.plan.precheck import Check, CheckResult, check_result_file, checks_of
from seedbed.process.calls import Launcher, in_fork, in_new_process
from seedbed.process.preloading import preload
from seedbed.records import as_plain, from_plain, read_record, read_record_if_intact, write_record
from seedbed.runners.smoke_test import AgentCheck, SmokeTester, tester_for
from seedbed.selfplay.game import Game
from seedbed.selfplay.history import member_spec
from seedbed.store.inputs import with_paths_from
from seedbed.store.repeatability import env_digest, record_unrepeatable, unseeded_warning
from seedbed.usercode.commit_watch import watching_code
from seedbed.usercode.copies import Copies
from seedbed.usercode.versions import CodeUse
from seedbed.variables import hide_variables

if TYPE_CHECKING:  # The process of the checks would spend most of its time on importing the config's models.
    from seedbed.plan.plan import Plan


@dataclass(frozen=True)
class CondaEnvironment:
    """Where jobs run, if that is not where Snakemake does."""

    file: Path
    # Changes with the file's text.
    digest: str
    # It builds the environment if need be.
    launcher: Launcher


def precheck(
    plan: Plan, conda: CondaEnvironment | None = None, before_checks: Callable[[], None] | None = None
) -> list[str]:
    """Runs the checks of all that the plan has still to train. See `run_checks`."""
    checks = checks_of(plan)
    if checks:
        plan.code.store_commits(plan.code.copies)
    return run_checks(checks, plan.experiment.store, plan.experiment.source, conda, before_checks)


def run_checks(
    checks: list[Check],
    store: Path,
    source: str,
    conda: CondaEnvironment | None = None,
    before_checks: Callable[[], None] | None = None,
) -> list[str]:
    """Raises at the first mistake, and else gives warnings. The store records what has passed, so it is tried once.

    :param source: the config, for messages.
    :param before_checks: is called only if something has yet to be tried.
    """
    by_file = {check_result_file(store, check): check for check in checks}
    if conda:
        by_file = {file.with_stem(f"{file.stem}-{conda.digest}"): check for file, check in by_file.items()}
    # As text, since a conda environment's Python may pickle paths in another way.
    untried = {str(file): check for file, check in by_file.items() if read_record_if_intact(file, CheckResult) is None}
    if untried:
        if before_checks:
            before_checks()
        launcher = conda.launcher if conda else fork_client_command
        try:
            mistake = in_new_process(partial(_first_mistake, untried, str(store)), StringIO(), launcher=launcher)
        except FailedError as error:
            mistake = f"while the envs and agents were tried, {error}"
        if mistake is not None:
            raise UserError(f"{source}: {mistake}{_where(conda)}")
    unseeded = [_env_name(check) for file, check in by_file.items() if not read_record(file, CheckResult).repeats]
    return [unseeded_warning(name) for name in dict.fromkeys(unseeded)]


def _where(conda: CondaEnvironment | None) -> str:
    if conda is None:
        return ""
    if conda.file == bundled(CONDA_FILE) and not conda.file.is_relative_to(Path.cwd()):
        return f"\nJobs run in a conda environment. To add a package, run `seedbed init .` and edit {CONDA_FILE}."
    return f"\nJobs run in the conda environment of {CONDA_FILE}. If it lacks a package, add it there."


def _first_mistake(checks: dict[str, Check], store: str) -> str | None:
    """Writes the result of each check, which is its key, up to the first env with a mistake."""
    by_commit: dict[str, tuple[CodeUse | None, dict[str, Check]]] = {}
    for file, check in checks.items():
        use = check.options.code if isinstance(check, AgentCheck) else None
        by_commit.setdefault(repr(use.commit) if use and use.commit else "", (use, {}))[1][file] = check
    mistakes = (_first_mistake_with(use, own, store) for use, own in by_commit.values())
    return next(filter(None, mistakes), None)


def _first_mistake_with(use: CodeUse | None, checks: dict[str, Check], store: str) -> str | None:
    by_place: dict[str, dict[str, Check]] = {}
    for file, check in checks.items():
        place = f"games.{check.name}" if isinstance(check, Game) else check.env_place
        by_place.setdefault(place, {})[file] = from_plain(with_paths_from(as_plain(check), Path.cwd()), type(check))
    with TemporaryDirectory() as folder, watching_code(Copies(Path(folder), Path(store)), [], use) as watch:
        preload(check.spec for check in checks.values() if isinstance(check, AgentCheck))
        for place, own in by_place.items():
            try:
                # An env's code may change the process, as by `os.chdir`.
                mistake = in_fork(partial(_mistake_on_one_env, list(own.values()), Path(store).absolute()))
            except FailedError as error:
                mistake = f"{place}: while it was tried, {error}"
            if mistake is not None:
                return mistake
            outside = [each.file for each in watch.seen().imports if each.file.absolute]
            repeats: dict[str, bool] = {}
            for file, check in own.items():
                write_record(Path(file), CheckResult(_repeats(check, repeats, Path(store)), outside))
    return None


def _mistake_on_one_env(checks: list[Check], store: Path) -> str | None:
    by_tester: dict[SmokeTester[Any], list[AgentCheck]] = {}
    try:
        for check in checks:
            if isinstance(check, Game):
                from seedbed.selfplay.precheck import check_game

                check_game(check)
            else:
                by_tester.setdefault(tester_for(check.spec), []).append(check)
        for tester, own in by_tester.items():
            tester.check(own, store)
    except UserError as error:
        return hide_variables(str(error))
    return None


def _repeats(check: Check, known: dict[str, bool], store: Path) -> bool:
    """Whether the check's env follows its seed. `known` keeps the answers, which agents with like wrappers share."""
    spec = _spec_to_repeat(check)
    if spec is None:
        return True
    name = env_digest(spec)
    if name not in known:
        known[name] = tester_for(spec).follows_seed(spec)
        if not known[name] and isinstance(check, AgentCheck):
            record_unrepeatable(store, spec)
    return known[name]


def _spec_to_repeat(check: Check) -> RunSpec | None:
    """An env with `replay: false` is spared the steps."""
    if isinstance(check, AgentCheck):
        return check.spec if check.options.replay else None
    for role in check.roles:
        if role.options.replay and not role.fixed:
            return member_spec(role.spec, [({}, 1.0)], {}, 0)  # Against a random opponent.
    return None


def _env_name(check: Check) -> str:
    return check.name if isinstance(check, Game) else check.options.env

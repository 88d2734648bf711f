"""The precheck: tries each env and agent, before any job starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from seedbed.errors import UserError
from seedbed.plan.precheck import AgentCheck, Checks, GameCheck, Note, Results
from seedbed.records import write_record
from seedbed.steps.script import heavy_imports
from seedbed.store.code.copies import Copies
from seedbed.store.code.watch import watching
from seedbed.variables import hide_variables


def run_checks(job: Checks) -> None:
    """Writes down what each check found, up to the first failure."""
    notes = []
    failure = None
    tried_envs: dict[str, Note] = {}
    try:
        with watching(Copies(Path(job.results_file).parent), []) as watch:
            for check in job.checks:
                note = _check_game(check) if isinstance(check, GameCheck) else _check_agent(check, tried_envs)
                outside = [each.file for each in watch.seen().imports if each.file.absolute]
                notes.append(replace(note, outside_modules=outside))
    except UserError as error:
        failure = hide_variables(str(error))
    write_record(Path(job.results_file), Results(notes, failure))


def _check_game(check: GameCheck) -> Note:
    with heavy_imports():
        from seedbed.selfplay.precheck import check_game

    with _failing_at(f"games.{check.game.name}"):
        check_game(check.game)
    return Note()


def _check_agent(check: AgentCheck, tried_envs: dict[str, Note]) -> Note:
    """`tried_envs` spares agents that meet an env in the same way from trying it again."""
    with heavy_imports():
        from seedbed.training.callbacks import build_callbacks
        from seedbed.training.precheck import check_agent, check_spaces_of_tests, copies_share_a_process

    spec = check.spec
    key = repr([check.env_place, spec.env_kwargs, spec.env_wrappers, spec.wrappers, copies_share_a_process(spec)])
    if key not in tried_envs:
        tried_envs[key] = _check_env(check)
    with _failing_at(check.agent_place):
        check_agent(spec, check.options.writers)
        build_callbacks(spec, check.options)
    with _failing_at(check.env_place):
        check_spaces_of_tests(spec, check.tests)
    return tried_envs[key]


def _check_env(check: AgentCheck) -> Note:
    from seedbed.training.precheck import check_bare_env, check_wrapped_env, copies_share_a_process
    from seedbed.training.shared_world import shares_world

    spec = check.spec
    with _failing_at(check.env_place):
        trial = check_bare_env(spec, check.tests)
        is_shared = copies_share_a_process(spec) and shares_world(spec)
    if spec.wrappers:
        with _failing_at(check.agent_place):
            trial = check_wrapped_env(spec)
    return Note(shares_world=is_shared, reuses_observation=trial.reuses_observation)


@contextmanager
def _failing_at(place: str) -> Iterator[None]:
    from seedbed.training.precheck import describe_failure

    try:
        yield
    except Exception as error:
        raise UserError(f"{place}: {describe_failure(error)}") from None

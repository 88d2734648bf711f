"""The precheck: builds each env and agent once, before any job starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seedbed.errors import UserError
from seedbed.files import write_file
from seedbed.plan.precheck import AgentCheck, Checks, GameCheck
from seedbed.steps.script import heavy_imports


def run_checks(job: Checks) -> None:
    """Writes down the first failure, if there is one."""
    try:
        for check in job.checks:
            _run_check(check)
    except UserError as error:
        write_file(Path(job.failure_file), str(error))


def _run_check(check: AgentCheck | GameCheck) -> None:
    with heavy_imports():
        from seedbed.training.precheck import check_agent, check_env

    if isinstance(check, GameCheck):
        from seedbed.selfplay.precheck import check_game

        with _failing_at(f"games.{check.game.name}"):
            check_game(check.game)
        return
    with _failing_at(check.env_place):
        check_env(check.spec, check.tests)
    with _failing_at(check.agent_place):
        check_agent(check.spec, check.writers)


@contextmanager
def _failing_at(place: str) -> Iterator[None]:
    from seedbed.training.precheck import describe_failure

    try:
        yield
    except Exception as error:
        raise UserError(f"{place}: {describe_failure(error)}") from None

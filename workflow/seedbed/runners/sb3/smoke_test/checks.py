"""The first level of the smoke test: tries an env, and each agent on it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from seedbed.config.atari.games import atari_game
from seedbed.config.requests import EvaluationRequest
from seedbed.errors import UserError
from seedbed.process.calls import in_fork
from seedbed.runners.sb3.evaluation.transfer import outline, require_playable
from seedbed.runners.sb3.smoke_test.agent_check import check_agent, check_first_update
from seedbed.runners.sb3.smoke_test.batch_check import try_batch
from seedbed.runners.sb3.smoke_test.diagnosis import describe_failure, failing_at
from seedbed.runners.sb3.smoke_test.env_check import BadObservationError, SpaceError, try_env
from seedbed.runners.sb3.smoke_test.shared_world import may_share_a_world, shared_world_error, shares_world
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.sb3.training.callbacks import build_callbacks
from seedbed.runners.smoke_test import AgentCheck
from seedbed.store.repeatability import record_own_world


def check_all(checks: list[AgentCheck], store: Path) -> None:
    """The envs come first, so that one with `own_process` starts in forks that have run none of the user's code."""
    checked = set()
    for check in checks:
        spec = Sb3Spec.of(check.spec)
        # Many agents meet an env in the same way.
        key = repr([spec.env_kwargs, spec.env_wrappers, spec.wrappers, spec.vec_wrappers, may_share_a_world(spec)])
        if key not in checked:
            checked.add(key)
            _check_env(check, spec)
        if may_share_a_world(spec):
            record_own_world(store, spec)
    for check in checks:
        spec = Sb3Spec.of(check.spec)
        with failing_at(check.agent_place):
            check_agent(spec, check.options.writers)
            build_callbacks(spec, check.options)
            if check.options.replay:  # Else the env's steps may be costly.
                check_first_update(spec)
        with failing_at(check.env_place):
            check_spaces_of_tests(spec, check.tests)


def check_spaces_of_tests(spec: Sb3Spec, tests: dict[str, EvaluationRequest]) -> None:
    """Refuses a test that the policy cannot play, as it sees the test through all its wrappers."""
    if not tests:
        return
    own = outline(spec)
    for name, request in tests.items():
        with failing_at(f"tests.{name}"):
            require_playable(own, outline(spec, request), request)


def _check_env(check: AgentCheck, spec: Sb3Spec) -> None:
    tested = {name: request.applied_to(spec) for name, request in check.tests.items()}
    with failing_at(check.env_place):
        _check_without_agent(spec, check.options.replay)
        for name, each in tested.items():
            with failing_at(f"tests.{name}"):
                _check_without_agent(each, check.options.replay)
        for each in [spec, *tested.values()]:
            if may_share_a_world(each) and shares_world(each):
                raise shared_world_error(each, check.options.env)
    if spec.wrappers:
        with failing_at(check.agent_place):
            _play(spec)


def _check_without_agent(spec: Sb3Spec, may_probe: bool) -> None:
    if spec.batched and not atari_game(spec.env_id):
        try_batch(spec, may_probe)
        return
    try:
        _play(replace(spec, wrappers=[]))
    except SpaceError:
        if not spec.wrappers:  # Else the check under the agent's wrappers tells.
            raise
    except BadObservationError as misfit:
        if not spec.wrappers:
            raise
        try:
            _play(spec)  # The agent's wrappers may fix the observation.
        except UserError:
            raise misfit from None


def _play(spec: Sb3Spec) -> None:
    # A simulator with `own_process` may not start twice in a process, even after it was closed.
    error = in_fork(partial(_error_of_env, spec)) if spec.own_process else _error_of_env(spec)
    if error is not None:
        raise error


def _error_of_env(spec: Sb3Spec) -> UserError | None:
    """It is returned, since a fork would raise each kind of error as a FailedError."""
    try:
        try_env(spec)
    except UserError as error:
        return error
    except Exception as error:
        return UserError(describe_failure(error, "cannot be built, reset and stepped"))
    return None

"""Tries a run's env and its agent, to find mistakes before any job starts."""

import multiprocessing
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import gymnasium as gym

import seedbed
from seedbed.config.engines import check_device
from seedbed.config.requests import EvaluationRequest
from seedbed.config.schema.trackers import own_writers
from seedbed.config.spec import Call, split_call
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.smoke_test.env_trial import MisfitError, SpaceError, try_env
from seedbed.runners.sb3.smoke_test.transfer import outline, require_playable
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.usercode.importing import import_object


def copies_share_a_process(spec: Sb3Spec) -> bool:
    """Whether a run, with its evaluations, ever has two copies of its env in one process."""
    if spec.own_process:
        return False
    return spec.vec_env != "subprocess" or spec.eval_n_envs > 1


def check_bare_env(spec: Sb3Spec, tests: dict[str, EvaluationRequest]) -> None:
    """Tries the env without the agent's wrappers, and then that of each of its tests."""
    _try_bare(spec)
    for name, request in tests.items():
        with _in_test(name):
            _try_bare(request.applied_to(spec))


def check_spaces_of_tests(spec: Sb3Spec, tests: dict[str, EvaluationRequest]) -> None:
    """Refuses a test that the policy cannot play, as it sees the test through all its wrappers."""
    if not tests:
        return
    own = outline(spec)
    for name, request in tests.items():
        with _in_test(name):
            require_playable(own, outline(spec, request), request)


@contextmanager
def _in_test(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UserError(f"tests.{name}: {describe_failure(error)}") from None


def _try_bare(spec: Sb3Spec) -> None:
    try:
        check_wrapped_env(replace(spec, wrappers=[]))
    except SpaceError:
        if not spec.wrappers:  # Else the trial under the agent's wrappers tells.
            raise
    except MisfitError as misfit:
        if not spec.wrappers:
            raise
        try:
            check_wrapped_env(spec)  # The agent's wrappers may mend the observation.
        except UserError:
            raise misfit from None


def check_wrapped_env(spec: Sb3Spec) -> None:
    """Tries the env under the agent's wrappers."""
    if not spec.own_process:
        _try_and_explain(spec)
        return
    # Such a simulator may not start twice in a process, even after it was closed.
    multiprocessing.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        process.submit(_try_and_explain, spec).result()


def _try_and_explain(spec: Sb3Spec) -> None:
    try:
        try_env(spec)
    except UserError:
        raise
    except Exception as error:
        raise UserError(describe_failure(error, "cannot be built, reset and stepped")) from None


def check_agent(spec: Sb3Spec, writers: list[Call]) -> None:
    """Builds a small copy of the run's model, and imports its writers."""
    # The machine that plans may lack the GPU and the memory of the one that trains.
    most_envs = 2 if copies_share_a_process(spec) else 1
    small = replace(spec, device="cpu", vec_env="dummy", n_envs=min(spec.n_envs, most_envs))
    algorithm = agents.algorithm_class(spec)
    if hasattr(algorithm, "load_replay_buffer"):
        small = replace(small, params=spec.params | {"buffer_size": 100})
    check_device(spec.engine, spec.algo, spec.device)
    with closing(training_envs(small)) as env:
        agents.build_model(small, env, algorithm)
    for call in own_writers(writers):
        path, _ = split_call(call)
        if not hasattr(import_object(path), "write"):
            raise UserError(f"writers: {path} needs a method write(step, values).")


def describe_failure(error: Exception, summary: str = "cannot be built") -> str:
    """Words a check's failure: with a traceback where the user's own code failed, else as the library's complaint."""
    if isinstance(error, UserError):
        return str(error)
    cause = f"{type(error).__name__}: {error}"
    frames = users_frames(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        place = f"{frames[-1].filename}, line {frames[-1].lineno}, " if frames else ""
        return f"{place}needs the module {error.name}, which is not installed. Install the package that provides it."
    if isinstance(error, gym.error.DependencyNotInstalled):
        return f"needs a package that is not installed. {error}"
    if not frames:
        return f"{summary}. {cause}"
    return f"your code failed.\nTraceback (most recent call last):\n{''.join(traceback.format_list(frames))}{cause}"


def users_frames(error: Exception) -> list[traceback.FrameSummary]:
    """The frames of a traceback that lie in the user's own code."""
    return [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users_code(Path(frame.filename))]


def _is_users_code(path: Path) -> bool:
    package = Path(seedbed.__file__).parent
    in_seedbed = package in path.parents or path.parent == package.parent / "scripts"
    in_library = "site-packages" in path.parts or "dist-packages" in path.parts
    in_import_system = "importlib" in path.parts or path.name == "pkgutil.py"
    return path.is_file() and not (in_seedbed or in_library or in_import_system)

"""Builds a run's env and agent once, to find mistakes before any job starts."""

import traceback
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback

from seedbed.config.spec import Call, RunSpec, split_call
from seedbed.engines.registry import check_device
from seedbed.errors import UserError
from seedbed.training import agents
from seedbed.training.envs.building import make_env, training_envs
from seedbed.training.importing import import_object, instantiate


def check_env(spec: RunSpec, tests: dict[str, dict[str, object]]) -> None:
    """Builds the env without the agent's wrappers, and again with the arguments of each of its tests."""
    task = replace(spec, wrappers=[])
    make_env(task, 0).close()
    for name, kwargs in tests.items():
        try:
            make_env(replace(task, env_kwargs=spec.env_kwargs | kwargs), 0).close()
        except UserError as error:
            raise UserError(f"tests.{name}: {error}") from None


def check_agent(spec: RunSpec, writers: list[Call]) -> None:
    """Builds a small copy of the run's model and its callbacks, and imports its writers."""
    # The machine that plans may lack the GPU and the memory of the one that trains.
    small = replace(spec, device="cpu", vec_env="dummy", n_envs=min(spec.n_envs, 2))
    algorithm = agents.algorithm_class(spec)
    if hasattr(algorithm, "load_replay_buffer"):
        small = replace(small, params=spec.params | {"buffer_size": 100})
    check_device(spec.engine, spec.algo, spec.device)
    with closing(training_envs(small)) as env:
        agents.build_model(small, env, algorithm)
    for call in spec.callbacks:
        path, _ = split_call(call)
        if not isinstance(instantiate(call), BaseCallback):
            raise UserError(f"callbacks: {path} must be a subclass of SB3's BaseCallback.")
    for call in writers:
        path, _ = split_call(call)
        if not hasattr(import_object(path), "write"):
            raise UserError(f"writers: {path} needs a method write(step, values).")


def describe_failure(error: Exception) -> str:
    """Words a check's failure: with a traceback where the user's own code failed, else as the library's complaint."""
    if isinstance(error, UserError):
        return str(error)
    cause = f"{type(error).__name__}: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users_code(Path(frame.filename))]
    if not frames:
        return f"cannot be built. {cause}"
    return f"your code failed.\nTraceback (most recent call last):\n{''.join(traceback.format_list(frames))}{cause}"


def _is_users_code(path: Path) -> bool:
    package = Path(__file__).parents[1]
    in_seedbed = package in path.parents or path.parent == package.parent / "scripts"
    in_library = "site-packages" in path.parts or "dist-packages" in path.parts
    in_import_system = "importlib" in path.parts or path.name == "pkgutil.py"
    return path.is_file() and not (in_seedbed or in_library or in_import_system)

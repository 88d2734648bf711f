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
    task = replace(spec, wrappers=[])
    make_env(task, 0).close()
    for name, kwargs in tests.items():
        try:
            make_env(replace(task, env_kwargs=spec.env_kwargs | kwargs), 0).close()
        except UserError as error:
            raise UserError(f"tests.{name}: {error}") from None


def check_agent(spec: RunSpec, writers: list[Call]) -> None:
    # The machine that plans may lack the GPU and the memory of the one that trains.
    small = replace(spec, device="cpu", vec_env="dummy", n_envs=min(spec.n_envs, 2))
    algorithm = agents.algorithm_class(spec)
    if hasattr(algorithm, "load_replay_buffer"):
        small = replace(small, params=spec.params | {"buffer_size": 100})
    check_device(spec.engine, spec.algo, spec.device)
    with closing(training_envs(small)) as env:
        agents.build_model(small, env, algorithm)
    for call in spec.callbacks:
        if not isinstance(instantiate(call), BaseCallback):
            raise UserError(f"callbacks: {split_call(call)[0]} must be a subclass of SB3's BaseCallback.")
    for call in writers:
        if not hasattr(import_object(split_call(call)[0]), "write"):
            raise UserError(f"writers: {split_call(call)[0]} needs a method write(step, values).")


def describe_failure(error: Exception) -> str:
    """A traceback where the user's own code failed; else the library's complaint alone."""
    if isinstance(error, UserError):
        return str(error)
    package = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)
    paths = [Path(frame.filename) for frame in frames]
    own = [
        frame
        for frame, path in zip(frames, paths, strict=True)
        if path.is_file() and package not in path.parents and package.parent / "scripts" != path.parent
        if not {"site-packages", "dist-packages", "importlib"} & set(path.parts) and path.name != "pkgutil.py"
    ]
    cause = f"{type(error).__name__}: {error}"
    if not own:
        return f"cannot be built. {cause}"
    return f"your code failed.\nTraceback (most recent call last):\n{''.join(traceback.format_list(own))}{cause}"

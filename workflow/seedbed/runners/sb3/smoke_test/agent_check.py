"""Builds a copy of a run's agent, and takes it through its first update and a prediction."""

import inspect
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from seedbed.config.engines import check_device
from seedbed.config.schema.trackers import own_writers
from seedbed.config.spec import Call, split_call
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.smoke_test.diagnosis import describe_failure, users_frames
from seedbed.runners.sb3.smoke_test.env_check import MOST_SECONDS, SEED
from seedbed.runners.sb3.smoke_test.shared_world import copies_share_a_process
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.sb3.training.hooks import StepHook, with_rollout_hooks
from seedbed.usercode.importing import import_object

# Of a small copy's rollout, warm-up and batch.
_STEPS = 8
_BUFFER_STEPS = 1000
# Only schedules read it.
_BUDGET = 1_000_000
# For the steps that the agent's own settings take up to their first update.
_SECONDS_TO_CONFIRM = 20.0


def check_agent(spec: Sb3Spec, writers: list[Call]) -> None:
    """Builds a small copy of the run's model, and imports its writers."""
    small = _with_few_envs(spec)
    algorithm = agents.algorithm_class(spec)
    if hasattr(algorithm, "load_replay_buffer"):
        small = replace(small, params=spec.params | {"buffer_size": 100})
    check_device(spec.engine, spec.algo, spec.device)
    with closing(training_envs(small)) as env:
        model = agents.build_model(small, env, algorithm)
        if spec.team and not agents.uses_masks(model):
            env.reset()
            if any(mask is not None for mask in env.get_attr("mask")):
                raise UserError("the team has action masks, which this agent cannot follow. Use `algo: maskable_ppo`.")
    for call in own_writers(writers):
        path, _ = split_call(call)
        if not hasattr(import_object(path), "write"):
            raise UserError(f"writers: {path} needs a method write(step, values).")


def check_first_update(spec: Sb3Spec) -> None:
    """Raises UserError if the agent fails in its first update or a prediction. It has no callbacks or writers.

    A small copy goes first. Its failure may come from its smallness, so only one under the run's own settings counts.
    """
    if not spec.capabilities.trains:
        return
    agents.prepare_torch(spec)
    own = replace(spec, device="cpu", seed=SEED)
    with suppress(Exception):
        _update_and_predict(_small(own), MOST_SECONDS)
        return
    try:
        _update_and_predict(own, _SECONDS_TO_CONFIRM)
    except MemoryError:
        return
    except Exception as error:
        # The user's env or algorithm may rely on what a callback sets up.
        if not (spec.callbacks and users_frames(error)):
            raise UserError(describe_failure(error, "fails in its first steps and update")) from None


def _small(spec: Sb3Spec) -> Sb3Spec:
    algorithm = agents.plain_class(spec.algo)
    if issubclass(algorithm, OffPolicyAlgorithm):
        smaller = {"learning_starts": _STEPS, "batch_size": _STEPS, "train_freq": 1, "gradient_steps": 1}
        smaller["buffer_size"] = _BUFFER_STEPS
    else:
        smaller = {"n_steps": _STEPS, "batch_size": _STEPS, "n_epochs": 1}
    known = {name for base in algorithm.__mro__ for name in inspect.signature(base.__init__).parameters}
    params = spec.params | {name: value for name, value in smaller.items() if name in known}
    return replace(_with_few_envs(spec), params=params)


def _with_few_envs(spec: Sb3Spec) -> Sb3Spec:
    """The machine that plans may lack the GPU and the memory of the one that trains."""
    most_envs = 2 if copies_share_a_process(spec) else 1
    return replace(spec, device="cpu", vec_env="dummy", n_envs=min(spec.n_envs, most_envs))


def _update_and_predict(spec: Sb3Spec, most_seconds: float) -> None:
    """An env that is too slow to reach the update in `most_seconds` is let off that."""
    listener = _UntilAnUpdate(most_seconds)
    algorithm = with_rollout_hooks(agents.algorithm_class(spec), listener)
    with closing(training_envs(spec)) as env, tempfile.TemporaryDirectory() as folder:
        model = listener.model = agents.build_model(spec, env, algorithm)
        model.set_logger(Logger(folder, []))
        try:
            model.learn(_BUDGET, callback=StepHook(listener), log_interval=None)
            masks = {"action_masks": get_action_masks(model.env)} if agents.uses_masks(model) else {}
            model.predict(model._last_obs, None, np.ones(env.num_envs, bool), spec.eval_deterministic, **masks)
        except Exception:
            if agents.weights_are_finite(model):  # To diverge is an outcome of a run, and no mistake.
                raise


class _UntilAnUpdate:
    """Ends `learn` after its first update."""

    model: Any

    def __init__(self, most_seconds: float) -> None:
        self.most_seconds = most_seconds
        self.deadline: float | None = None
        self.has_updated = False

    def begin(self) -> None:
        pass

    def between_updates(self) -> bool:
        return not (self.has_updated or self.model._n_updates)

    def after_step(self, infos: Any, dones: Any) -> bool:
        # The clock starts after the first step, for which the fast engine may have to compile.
        self.deadline = self.deadline or time.monotonic() + self.most_seconds
        return time.monotonic() < self.deadline

    def after_rollout(self, complete: bool) -> None:
        # An on-policy update follows each rollout, also in a subclass that does not count them.
        self.has_updated = not isinstance(self.model, OffPolicyAlgorithm)

"""Keeps the steps of idle copies out of all that a model counts or learns from; see `CoreVecEnv.idle`.

The algorithm's own loop and update run unchanged, on either engine. The loop gets stand-ins for the env and the replay
buffer, and the update gets a rollout buffer that holds only real samples.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from stable_baselines3.common.buffers import DictReplayBuffer, DictRolloutBuffer, ReplayBuffer, RolloutBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.core import core_of, layers
from seedbed.runners.sb3.envs.idle_normalize import IdleAwareNormalize

# The buffers that draw each sample by itself, whatever its neighbours are.
_ROLLOUT_BUFFERS = (RolloutBuffer, DictRolloutBuffer, MaskableRolloutBuffer, MaskableDictRolloutBuffer)
_REPLAY_BUFFERS = (ReplayBuffer, DictReplayBuffer)


def without_idle_steps(algorithm: Any) -> Any:
    """A subclass of the algorithm for an env that may idle. Pass its model to `prepare_for_idle_steps`."""

    class Stepping(algorithm):
        # A slot is not in __dict__, so neither `save` nor a checkpoint takes it along.
        __slots__ = ("_real_steps",)

        def _collect(self, env: VecEnv, *args: Any, **kwargs: Any) -> Any:
            if not hasattr(self, "_real_steps") or self._real_steps.venv is not env:
                self._real_steps: RealSteps = RealSteps(env, self)
            self._real_steps.start_rollout()
            result = super().collect_rollouts(self._real_steps, *args, **kwargs)
            if getattr(result, "continue_training", result) and not self._real_steps.idle_by_step:
                raise _refusal(f"algo: {algorithm.__name__}, whose collect_rollouts does not step its argument `env`,")
            return result

    class OnPolicy(Stepping):
        collect_rollouts = Stepping._collect

        def train(self, *args: Any, **kwargs: Any) -> None:
            with _only_real_samples(self, self._real_steps.idle_by_step):
                super().train(*args, **kwargs)

    class OffPolicy(Stepping):
        def collect_rollouts(
            self, env: VecEnv, callback: Any, train_freq: Any, replay_buffer: Any, *args: Any, **kwargs: Any
        ) -> Any:
            buffer = RealTransitions(replay_buffer, env)
            result = self._collect(env, callback, train_freq, buffer, *args, **kwargs)
            # `gradient_steps: -1` takes one for each of these.
            return result._replace(episode_timesteps=self._real_steps.steps_taken)

    subclass = OffPolicy if issubclass(algorithm, OffPolicyAlgorithm) else OnPolicy
    subclass.__name__ = algorithm.__name__
    return subclass


def prepare_for_idle_steps(model: Any) -> None:
    """Fits a new model's normalisation and replay buffer to idle steps. Raises UserError for what cannot be fitted."""
    if setting := _unfit_setting(model):
        raise _refusal(setting)
    for layer in layers(model.env):
        if type(layer) is VecNormalize:
            layer.__class__ = IdleAwareNormalize
        elif isinstance(layer, VecNormalize):
            raise _refusal(f"vec_wrappers: {type(layer).__name__}")
    if isinstance(model, OffPolicyAlgorithm):
        # The copies fill it at unlike rates, so they share one column.
        buffer: Any = model.replay_buffer
        vars(buffer).update(_in_one_column(buffer, slice(None), buffer.buffer_size * buffer.n_envs))


def _unfit_setting(model: Any) -> str | None:
    if not isinstance(model, OffPolicyAlgorithm):
        kind = type(model.rollout_buffer)
        if issubclass(kind, RecurrentRolloutBuffer | RecurrentDictRolloutBuffer):
            return f"algo: {type(model).__name__}"
        return None if kind in _ROLLOUT_BUFFERS else f"params.rollout_buffer_class: {kind.__name__}"
    if model.n_steps != 1:
        return "params.n_steps: a replay buffer with n-step returns"
    if model.optimize_memory_usage:
        return "params.optimize_memory_usage: such a replay buffer"
    kind = type(model.replay_buffer)
    return None if kind in _REPLAY_BUFFERS else f"params.replay_buffer_class: {kind.__name__}"


def _refusal(setting: str) -> UserError:
    return UserError(
        f"{setting} cannot leave out the steps in which this vector env only resets a copy. Use one that resets in "
        "the same step (Gymnasium's autoreset_mode SameStep, or an SB3 VecEnv), or remove `batched`."
    )


class RealSteps(VecEnvWrapper):
    """The env as a model's loop and callbacks see it: an idle step adds nothing to the count, and ends no episode."""

    def __init__(self, venv: VecEnv, model: Any) -> None:
        super().__init__(venv)
        self.model = model
        self.core = core_of(venv)
        self.start_rollout()

    def start_rollout(self) -> None:
        self.idle_by_step: list[np.ndarray | None] = []
        self.steps_taken = 0

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        idle, taken = self.core.idle, self.core.steps_taken()
        self.steps_taken += taken
        self.model.num_timesteps += taken - self.num_envs  # The loop then adds one for each copy.
        if idle is None:
            self.idle_by_step.append(None)
            return observations, rewards, dones, infos
        self.idle_by_step.append(idle.copy())
        if self.model.action_noise is not None:
            self.model.action_noise.reset(np.flatnonzero(idle))
        if self.core.has_vec_wrappers:  # VecMonitor, say, takes an idle step for an episode.
            infos = [{} if is_idle else info for info, is_idle in zip(infos, idle, strict=True)]
        return observations, rewards, dones & ~idle, infos


class RealTransitions:
    """Stands for a replay buffer with one column, and adds to it the last step of each copy that was not idle."""

    def __init__(self, buffer: Any, env: VecEnv) -> None:
        self.buffer = buffer
        self.core = core_of(env)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.buffer, name)

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]) -> None:
        buffer, idle = self.buffer, self.core.idle
        copies = np.arange(len(done)) if idle is None else np.flatnonzero(~idle)
        end = buffer.pos + len(copies)
        rows = np.arange(buffer.pos, end) % buffer.buffer_size

        def store(stored: Any, values: Any) -> None:
            if isinstance(stored, dict):
                for key, array in stored.items():
                    store(array, values[key])
            else:
                stored[rows] = np.asarray(values)[copies].reshape(-1, *stored.shape[1:])

        store(buffer.observations, obs)
        store(buffer.next_observations, next_obs)
        store(buffer.actions, action)
        store(buffer.rewards, reward)
        store(buffer.dones, done)
        if buffer.handle_timeout_termination:
            store(buffer.timeouts, [info.get("TimeLimit.truncated", False) for info in infos])
        buffer.full |= end >= buffer.buffer_size
        buffer.pos = end % buffer.buffer_size


@contextmanager
def _only_real_samples(model: Any, idle_by_step: list[np.ndarray | None]) -> Iterator[None]:
    """Has the rollout buffer hold its real samples alone, as one column. Their advantages are known by now."""
    buffer = model.rollout_buffer
    is_real = np.ones((buffer.buffer_size, buffer.n_envs), bool)
    for step, idle in enumerate(idle_by_step):
        if idle is not None:
            is_real[step] = ~idle
    # All steps of one copy, and then those of the next, as SB3 has them.
    samples = np.arange(is_real.size).reshape(is_real.shape).T[is_real.T]
    whole = dict(vars(buffer))
    vars(buffer).update(_in_one_column(buffer, samples, len(samples)))

    # One advantage has no standard deviation, and only some algorithms check for that.
    settings = {name: vars(model)[name] for name in ("batch_size", "normalize_advantage") if name in vars(model)}
    if len(samples) == 1 and "normalize_advantage" in settings:
        model.normalize_advantage = False
    while len(samples) > 1 and settings.get("batch_size") and len(samples) % model.batch_size == 1:
        model.batch_size += 1
    changed = {name: value for name, value in settings.items() if vars(model)[name] != value}
    try:
        yield
    finally:
        vars(model).update(changed)
        vars(buffer).update(whole)


def _in_one_column(buffer: Any, samples: np.ndarray | slice, count: int) -> dict[str, Any]:
    """A buffer's attributes with only these samples, which count through its steps and, within each, its copies."""
    shape = (buffer.buffer_size, buffer.n_envs)

    def chosen(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: chosen(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) and value.shape[:2] == shape:
            return value.reshape(-1, 1, *value.shape[2:])[samples]
        return value

    return chosen(vars(buffer)) | {"buffer_size": count, "n_envs": 1}

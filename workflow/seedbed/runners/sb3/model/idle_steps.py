"""Keeps the steps of idle copies out of all that a model counts or learns from; see `CoreVecEnv.idle`.

The algorithm's own loop and update run unchanged, on either engine. The loop gets stand-ins for the env and the replay
buffer, and the update gets a rollout buffer that holds only real samples.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from stable_baselines3.common.buffers import DictReplayBuffer, DictRolloutBuffer, ReplayBuffer, RolloutBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.core import Moves, core_of, layers
from seedbed.runners.sb3.envs.idle_normalize import IdleAwareNormalize
from seedbed.runners.sb3.model import real_samples

# The buffers that draw each sample by itself, whatever its neighbours are.
_ROLLOUT_BUFFERS = (RolloutBuffer, DictRolloutBuffer, MaskableRolloutBuffer, MaskableDictRolloutBuffer)
_REPLAY_BUFFERS = (ReplayBuffer, DictReplayBuffer)
# Where copies wait, a model has these attributes: whose moves are open, and each copy's last move so far.
# A checkpoint holds them, and a saved model does not.
_OPEN_MOVES = ["_is_open", "_held_moves"]


def without_idle_steps(algorithm: Any) -> Any:
    """A subclass of the algorithm for an env that may idle. Pass its model to `prepare_for_idle_steps`."""

    class Stepping(algorithm):
        # A slot is not in __dict__, so neither `save` nor a checkpoint takes it along.
        __slots__ = ("_real_steps",)
        _is_open: np.ndarray | None = None
        _held_moves: real_samples.Arrays | None = None

        def _excluded_save_params(self) -> list[str]:
            return super()._excluded_save_params() + _OPEN_MOVES

        def _start_rollout(self, env: VecEnv) -> RealSteps:
            if not hasattr(self, "_real_steps") or self._real_steps.venv is not env:
                self._real_steps: RealSteps = RealSteps(env, self)
            self._real_steps.start_rollout()
            return self._real_steps

        def _collect(self, steps: RealSteps, *args: Any, **kwargs: Any) -> Any:
            result = super().collect_rollouts(steps, *args, **kwargs)
            if getattr(result, "continue_training", result) and not steps.made_by_step:
                setting = f"algo: {algorithm.__name__}, whose collect_rollouts does not step its argument `env`,"
                raise _refusal(self, setting)
            return result

    class OnPolicy(Stepping):
        def collect_rollouts(self, env: VecEnv, callback: Any, *args: Any, **kwargs: Any) -> Any:
            steps = self._start_rollout(env)
            if steps.core.may_wait:
                # The advantages are made anew, which would undo what a callback does to them at the rollout's end.
                callback = _BeforeRolloutEnd(callback, steps.keep_real_samples)
            return self._collect(steps, callback, *args, **kwargs)

        def train(self, *args: Any, **kwargs: Any) -> None:
            if self._real_steps.unfit_setting:
                super().train(*args, **kwargs)
                return
            with self._real_steps.only_real_samples() as count:
                if count:
                    super().train(*args, **kwargs)

    class OffPolicy(Stepping):
        def collect_rollouts(
            self, env: VecEnv, callback: Any, train_freq: Any, replay_buffer: Any, *args: Any, **kwargs: Any
        ) -> Any:
            steps = self._start_rollout(env)
            buffer = replay_buffer if steps.unfit_setting else RealTransitions(replay_buffer, steps)
            result = self._collect(steps, callback, train_freq, buffer, *args, **kwargs)
            # `gradient_steps: -1` takes one for each of these.
            return result._replace(episode_timesteps=steps.steps_taken)

        def train(self, *args: Any, **kwargs: Any) -> None:
            if self.replay_buffer.size():  # The first moves may all be open still.
                super().train(*args, **kwargs)

    subclass = OffPolicy if issubclass(algorithm, OffPolicyAlgorithm) else OnPolicy
    subclass.__name__ = algorithm.__name__
    return subclass


def prepare_for_idle_steps(model: Any) -> None:
    """Fits a new model's normalisation and replay buffer to idle steps. Raises UserError for what cannot be fitted.

    Where no copy may ever idle, that error waits for the first idle step.
    """
    if setting := _unfit_setting(model):
        if core_of(model.env).may_never_idle:
            return
        raise _refusal(model, setting)
    for layer in layers(model.env):
        if type(layer) is VecNormalize:
            layer.__class__ = IdleAwareNormalize
    if isinstance(model, OffPolicyAlgorithm):
        # The copies fill it at unlike rates, so they share one column.
        vars(model.replay_buffer).update(real_samples.in_one_column(model.replay_buffer))


def forget_open_moves(model: Any) -> None:
    """Call it where the envs start new episodes in place of those that they were in."""
    for name in _OPEN_MOVES:
        vars(model).pop(name, None)


def _unfit_setting(model: Any) -> str | None:
    core = core_of(model.env)
    if core.may_wait and core.has_vec_wrappers:
        return "vec_wrappers: a vector wrapper"
    for layer in layers(model.env):
        if isinstance(layer, VecNormalize) and type(layer) not in (VecNormalize, IdleAwareNormalize):
            return f"vec_wrappers: {type(layer).__name__}"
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


def _refusal(model: Any, setting: str) -> UserError:
    return UserError(f"{setting} {core_of(model.env).IDLE_REFUSAL}")


class RealSteps(VecEnvWrapper):
    """The env as a model's loop and callbacks see it: an idle step is not counted, and can end only an open move."""

    def __init__(self, venv: VecEnv, model: Any) -> None:
        super().__init__(venv)
        self.model = model
        self.core = core_of(venv)
        # With one, the model keeps its buffers as they are, and no copy may idle.
        self.unfit_setting = _unfit_setting(model) if self.core.may_never_idle else None
        everyone = np.ones(self.num_envs, bool)
        self.nobody = ~everyone
        self.plain_moves = Moves(made=everyone, ongoing=everyone, completed=everyone, still_open=self.nobody)
        self.last_moves = self.plain_moves
        self.start_rollout()

    def start_rollout(self) -> None:
        self.made_by_step: list[np.ndarray] = []
        self.was_open = self.nobody if self.model._is_open is None else self.model._is_open
        self.was_held = self.model._held_moves
        self.steps_taken = 0
        # The rollout buffer's attributes, while it holds only the real samples.
        self.whole_buffer: dict[str, Any] | None = None

    def reset(self) -> Any:
        forget_open_moves(self.model)
        return self.venv.reset()

    def step_wait(self) -> Any:
        return self.counted(*self.venv.step_wait())

    def counted(self, observations: Any, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> Any:
        """Makes this wrapper's step from that of the env within."""
        core, model = self.core, self.model
        taken = core.steps_taken()
        self.steps_taken += taken
        model.num_timesteps += taken - self.num_envs  # The loop then adds one for each copy.
        if core.idle is None and not core.may_wait:
            self.last_moves = self.plain_moves
            self.made_by_step.append(self.plain_moves.made)
            return observations, rewards, dones, infos

        moves = self.last_moves = core.follow_moves(model._is_open, dones)
        self.made_by_step.append(moves.made)
        if self.unfit_setting and not moves.made.all():
            raise _refusal(model, self.unfit_setting)
        if core.may_wait:
            model._is_open = moves.still_open
        if model.action_noise is not None:
            model.action_noise.reset(np.flatnonzero(~moves.ongoing))
        if core.has_vec_wrappers:  # VecMonitor, say, takes an idle step for an episode.
            infos = [info if counts else {} for info, counts in zip(infos, moves.ongoing, strict=True)]
        return observations, rewards, dones & moves.ongoing, infos

    def keep_real_samples(self) -> None:
        """Has the full rollout buffer hold its real samples alone, as one column, unless it does so already."""
        if self.whole_buffer is not None:
            return
        model, buffer = self.model, self.model.rollout_buffer
        made = np.ones((buffer.buffer_size, buffer.n_envs), bool)
        made[: len(self.made_by_step)] = self.made_by_step
        if self.core.may_wait:
            made = np.vstack([self.was_open, made])
            samples, model._held_moves = real_samples.completed_moves(
                buffer, model._last_episode_starts, made, self.last_moves.still_open, self.was_held
            )
        else:
            samples = real_samples.real_steps(buffer, made)
        self.whole_buffer = dict(vars(buffer))
        vars(buffer).update(samples)

    @contextmanager
    def only_real_samples(self) -> Iterator[int]:
        """Fits the rollout buffer and the model to an update from the real samples, and gives their number."""
        self.keep_real_samples()
        model, buffer = self.model, self.model.rollout_buffer
        count = buffer.buffer_size

        # One advantage has no standard deviation, and only some algorithms check for that.
        settings = {name: vars(model)[name] for name in ("batch_size", "normalize_advantage") if name in vars(model)}
        if count == 1 and "normalize_advantage" in settings:
            model.normalize_advantage = False
        while count > 1 and settings.get("batch_size") and count % model.batch_size == 1:
            model.batch_size += 1
        changed = {name: value for name, value in settings.items() if vars(model)[name] != value}
        try:
            yield count
        finally:
            vars(model).update(changed)
            vars(buffer).update(self.whole_buffer)
            self.whole_buffer = None


class RealTransitions:
    """Stands for a replay buffer with one column, and adds to it the moves that the last step completed."""

    def __init__(self, buffer: Any, steps: RealSteps) -> None:
        self.buffer = buffer
        self.steps = steps

    def __getattr__(self, name: str) -> Any:
        return getattr(self.buffer, name)

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]) -> None:
        model, moves = self.steps.model, self.steps.last_moves
        step = {"observations": obs, "next_observations": next_obs, "actions": action, "rewards": reward, "dones": done}
        if self.buffer.handle_timeout_termination:
            step["timeouts"] = [info.get("TimeLimit.truncated", False) for info in infos]
        if self.steps.core.may_wait:
            model._held_moves = real_samples.latest_moves(step, model._held_moves, moves)
            step |= model._held_moves
        real_samples.add_transitions(self.buffer, step, np.flatnonzero(moves.completed))


class _BeforeRolloutEnd:
    """Stands for a callback, and calls a function before its `on_rollout_end`."""

    def __init__(self, callback: Any, function: Callable[[], None]) -> None:
        self._callback = callback
        self._function = function

    def __getattr__(self, name: str) -> Any:
        return getattr(self._callback, name)

    def on_rollout_end(self) -> None:
        self._function()
        self._callback.on_rollout_end()

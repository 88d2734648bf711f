"""The usual rollouts of PPO and A2C: arrays as observations, and no callback, masks or gSDE.

Kernels that pause for each step do the work on arrays, and give the bits that the general loop would.
"""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from seedbed.runners.sb3.fast.actors import KernelActor
from seedbed.runners.sb3.fast.features import as_columns, each_array, indices_of
from seedbed.runners.sb3.fast.kernels.acting import act_by_step
from seedbed.runners.sb3.fast.normalising import RolloutNormaliser, step_function


class Timeout(NamedTuple):
    """A step of a rollout at which a time limit cut off an episode."""

    step: int
    env_index: int
    terminal_features: np.ndarray
    # By the policy of that step. It is worked out only where a callback might change the policy.
    terminal_value: float = np.nan


class CompiledRollouts:
    """Each rollout overwrites the arrays of the one before."""

    def __init__(self, model: Any, actor: KernelActor) -> None:
        self._model = model
        steps, n_envs = model.n_steps, model.n_envs
        # The last row has those that the next rollout starts from.
        self._observations = np.empty((steps + 1, n_envs, *model.observation_space.shape), np.float32)
        self._features = self._observations.reshape(steps + 1, n_envs, -1)
        space = model.action_space
        self._clipped = np.empty((n_envs, *space.shape))
        clipped = self._clipped.reshape(n_envs, -1)
        bounds, self._dtype = np.full((2, clipped.shape[1]), [[-np.inf], [np.inf]]), actor.dtype
        if isinstance(space, spaces.Box):
            bounds[:] = space.low.ravel(), space.high.ravel()
            self._dtype = np.promote_types(actor.dtype, space.low.dtype)
        self._act_by_step = actor.bind(act_by_step, n_envs, self._features, bounds, clipped)

    def play(self, env: Any, callback: Any, buffer: Any, draws: np.ndarray) -> list[Timeout] | None:
        """Fills an empty buffer, but for the values and log-probabilities. Returns None if the callback stops it."""
        model, observations, n_envs = self._model, self._observations, env.num_envs
        actions = np.empty(draws.shape, np.float32)
        observations[0], buffer.episode_starts[0] = model._last_obs, model._last_episode_starts
        normaliser = RolloutNormaliser.of(env, self._features[1:], buffer.rewards)
        step_envs = env.venv.step if normaliser else step_function(env, is_watched=False)
        timeouts = []
        for step in self._act_by_step(draws, actions):
            new_obs, rewards, dones, infos = step_envs(self._clipped.astype(self._dtype))
            buffer.rewards[step] = rewards
            ended = indices_of(dones)
            if normaliser:
                normaliser.take(new_obs, rewards, ended)
            else:
                observations[step + 1] = new_obs
            model.num_timesteps += n_envs
            if not callback.after_step(infos, dones):
                return None
            if not ended:
                continue
            model._update_info_buffer([infos[index] for index in ended], dones[ended])
            buffer.episode_starts[step + 1 : step + 2] = dones
            for index, last in cut_off(infos, ended):
                timeouts.append(Timeout(step, index, as_columns(env.normalize_obs(last) if normaliser else last, 1)))
        model._last_obs, model._last_episode_starts = observations[-1].copy() if normaliser else new_obs, dones
        buffer.observations, buffer.actions[:], buffer.pos = observations[:-1], actions, len(draws)
        return timeouts


def cut_off(infos: Any, ended: list[int]) -> list[tuple[int, Any]]:
    """Each env whose episode a time limit has ended, with a copy of its last observation."""
    return [
        (index, each_array(np.array, last))
        for index in ended
        if infos[index].get("TimeLimit.truncated") and (last := infos[index].get("terminal_observation")) is not None
    ]

"""The usual rollouts of PPO and A2C: arrays as observations, and no callback, masks or gSDE.

Kernels that pause for each step do the work on arrays, and give the bits that the general loop would.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from seedbed.runners.sb3.fast.actors import KernelActor
from seedbed.runners.sb3.fast.features import as_columns, each_array, indices_of
from seedbed.runners.sb3.fast.kernels.compiling import NO_MATRIX
from seedbed.runners.sb3.fast.kernels.rollouts import act_by_step, normalising_steps
from seedbed.runners.sb3.fast.normalising import as_vectors, step_function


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
        self._model, self._actor = model, actor
        steps, n_envs = model.n_steps, model.n_envs
        # The last row has those that the next rollout starts from.
        self._observations = np.empty((steps + 1, n_envs, *model.observation_space.shape), np.float32)
        self._features = self._observations.reshape(steps + 1, n_envs, -1)
        self._outputs = np.empty((steps, actor.output_size, n_envs), np.float32)
        space = model.action_space
        self._clipped = np.empty((n_envs, *space.shape))
        clipped = self._clipped.reshape(n_envs, -1)
        bounds, self._dtype = np.full((2, clipped.shape[1]), [[-np.inf], [np.inf]]), actor.dtype
        if isinstance(space, spaces.Box):
            bounds[:] = space.low.ravel(), space.high.ravel()
            self._dtype = np.promote_types(actor.dtype, space.low.dtype)
        self._act_by_step = actor.bind(act_by_step, n_envs, self._features, self._outputs, bounds, clipped)

    def play(self, env: Any, callback: Any, buffer: Any, draws: np.ndarray) -> list[Timeout] | None:
        """Fills an empty buffer, but for the values and log-probabilities. Returns None if the callback stops it."""
        model, observations, n_envs = self._model, self._observations, env.num_envs
        actions = np.empty(draws.shape, np.float32)
        observations[0] = model._last_obs
        buffer.episode_starts[0] = model._last_episode_starts
        normaliser = _Normaliser.of(env, self._features[1:], buffer.rewards)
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
            buffer.episode_starts[step + 1 : step + 2] = dones  # The last step has no next row.
            for index, last in truncated_episodes(infos, ended):
                timeouts.append(Timeout(step, index, as_columns(env.normalize_obs(last) if normaliser else last, 1)))
        model._last_obs = observations[-1].copy() if normaliser else new_obs
        model._last_episode_starts = dones
        buffer.observations = observations[:-1]
        buffer.actions[:] = actions
        buffer.pos = len(draws)
        return timeouts

    def fill_log_probs(self, buffer: Any) -> None:
        """For the last rollout, from the outputs that it acted on."""
        count = buffer.rewards.size
        outputs, actions = as_columns(self._outputs.swapaxes(1, 2), count), as_columns(buffer.actions, count)
        log_probs, _ = self._actor.evaluate_outputs(outputs, actions, NO_MATRIX)
        buffer.log_probs[:] = log_probs.reshape(buffer.log_probs.shape)


class _Normaliser:
    """Does VecNormalize's steps for a whole rollout, and writes into its arrays of next features and of rewards."""

    @classmethod
    def of(cls, env: Any, next_features: np.ndarray, rewards: np.ndarray) -> Self | None:
        """None unless the env is a VecNormalize that learns the statistics of its observations."""
        return cls(env, next_features, rewards) if type(env) is VecNormalize and env.training and env.norm_obs else None

    def __init__(self, env: Any, next_features: np.ndarray, rewards: np.ndarray) -> None:
        self._env = env
        self._observed = np.empty((env.num_envs, *env.obs_rms.mean.shape))
        self._return_moments = np.array([env.ret_rms.mean, env.ret_rms.var], np.float64)
        of_observations = *as_vectors(env.obs_rms), env.obs_rms.count, env.clip_obs
        of_returns = env.gamma, env.returns, self._return_moments, env.ret_rms.count
        arrays = self._observed.reshape(env.num_envs, -1), next_features, rewards
        scaling = env.norm_reward, env.clip_reward, env.epsilon
        self._steps = normalising_steps(*of_observations, *of_returns, *scaling, *arrays)
        next(self._steps)

    def take(self, observations: np.ndarray, rewards: np.ndarray, ended: list[int]) -> None:
        """Call it once the step's rewards are in the rollout's array."""
        env, of_returns = self._env, self._env.ret_rms
        env.old_obs, env.old_reward = observations, rewards
        self._observed[...] = observations
        next(self._steps, None)
        env.obs_rms.count += len(rewards)
        of_returns.count += len(rewards)
        of_returns.mean, of_returns.var = self._return_moments[0], self._return_moments[1]
        if ended:
            env.returns[ended] = 0


def truncated_episodes(infos: Any, ended: list[int]) -> list[tuple[int, Any]]:
    """Each env whose episode a time limit has ended, with a copy of its last observation."""
    return [
        (index, each_array(np.array, last))
        for index in ended
        if infos[index].get("TimeLimit.truncated") and (last := infos[index].get("terminal_observation")) is not None
    ]

"""What the off-policy algorithms share: collecting, and leaving to SB3 what the kernels do not cover."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy import float32
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFrequencyUnit

from seedbed.runners.sb3.fast import replay
from seedbed.runners.sb3.fast.algorithm import FastAlgorithm, NetworksT
from seedbed.runners.sb3.fast.coverage import uncovered_setting
from seedbed.runners.sb3.fast.features import each_array, indices_of
from seedbed.runners.sb3.fast.kernels.transitions import unscale
from seedbed.runners.sb3.fast.normalising import step_function


def standard_normal(samples: int, size: int) -> np.ndarray:
    """The noise of an update or an action, with a row for each sample."""
    return np.random.standard_normal((samples, size))


def _means(measured: list[dict[str, float]]) -> dict[str, float]:
    """Of each name's values, in the steps that have one."""
    values: dict[str, list[float]] = {}
    for metrics in measured:
        for name, value in metrics.items():
            values.setdefault(name, []).append(value)
    return {name: sum(each) / len(each) for name, each in values.items()}


class FastOffPolicy(FastAlgorithm[NetworksT], OffPolicyAlgorithm):
    """A subclass adds how its networks act, and one gradient step."""

    __slots__ = ("_batch", "_learning_rate")

    def _act(self, networks: NetworksT, features: np.ndarray, deterministic: bool) -> np.ndarray:
        """The index of each discrete action, or a column from -1 to 1 for each continuous one."""
        raise NotImplementedError

    def _gradient_step(self, networks: NetworksT, batch: replay.Transitions, step: int) -> dict[str, float]:
        """Returns what SB3 logs of the step, by name. `step` counts within one call of `train`."""
        raise NotImplementedError

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [part for part in self._parts() if isinstance(part, torch.optim.Optimizer)]

    def _setup_model(self) -> None:
        super()._setup_model()
        self._batch = replay.Transitions(self.observation_space, self.action_space, 1)
        self._learning_rate = math.nan
        if not uncovered_setting(self):
            return
        for optimizer in self._optimizers():
            if isinstance(optimizer, torch.optim.Adam):
                for group in optimizer.param_groups:
                    group.update(fused=True, foreach=False)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        """Takes the gradient steps, and logs their means."""
        networks = self.networks()
        if networks is None:
            super().train(gradient_steps, batch_size)
            return
        rate = self.lr_schedule(self._current_progress_remaining)
        if self._is_left_alone and rate == self._learning_rate:
            self.logger.record("train/learning_rate", rate)
        else:
            self._learning_rate = rate
            self._update_learning_rate(self._optimizers())
        if self._batch.size != batch_size:
            self._batch = replay.Transitions(self.observation_space, self.action_space, batch_size)
        measured = []
        for step in range(gradient_steps):
            self._n_updates += 1
            replay.sample(self, self._batch)
            measured.append(self._gradient_step(networks, self._batch, step))
        self._record_update(**(measured[0] if gradient_steps == 1 else _means(measured)))

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        """As SB3's, and sooner for a batch."""
        count = self.features.count(observation)
        networks = self.networks() if count else None
        if not count or networks is None:
            return super().predict(observation, state, episode_start, deterministic)
        actions = self._act(networks, self.features.columns(observation, count), deterministic)
        if isinstance(self.action_space, spaces.Box):
            actions = self._unscaled(actions.T.reshape(count, *self.action_space.shape))
        return actions, state

    def _unscaled(self, actions: np.ndarray) -> np.ndarray:
        """As the policy's `unscale_action`, and sooner where all is in float32."""
        space: Any = self.policy.action_space
        if not (actions.dtype == space.low.dtype == space.high.dtype == float32 and actions.ndim == 2):
            return self.policy.unscale_action(actions)
        unscaled = actions.copy()
        unscale(unscaled, space.low, space.high)
        return unscaled

    def _explore(self, networks: NetworksT, action_noise: Any) -> tuple[np.ndarray, np.ndarray]:
        """The next actions, as the envs take them and as the buffer does."""
        scaled = self._act(networks, self.features.columns(self._last_obs, self.n_envs), deterministic=False)
        scaled = scaled.T.reshape(self.n_envs, *self.action_space.shape)  # type: ignore[misc]
        if action_noise is not None:
            scaled = (scaled + action_noise()).clip(-1, 1)
        return self._unscaled(scaled), scaled

    def collect_rollouts(
        self,
        env: Any,
        callback: Any,
        train_freq: Any,
        replay_buffer: Any,
        action_noise: Any = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        """Steps the envs until an update is due.

        Callbacks read this function's local variables, so those that SB3's version has keep their names.
        """
        networks = self.networks()
        if networks is None:
            return super().collect_rollouts(
                env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval
            )
        n_envs = env.num_envs
        counts_steps = train_freq.unit == TrainFrequencyUnit.STEP
        assert train_freq.frequency > 0, "train_freq must be at least one step or episode."
        assert counts_steps or n_envs == 1, "train_freq can count episodes only with one env."
        if self.use_sde:
            self._reset_noise(n_envs)
        callback.on_rollout_start()
        shows_locals = self._record_callback(callback)
        # Other buffers may keep the infos.
        stores_arrays = not shows_locals and replay.is_plain(replay_buffer)
        step_envs = step_function(env, shows_locals)
        num_collected_steps = num_collected_episodes = 0
        while (num_collected_steps if counts_steps else num_collected_episodes) < train_freq.frequency:
            if self.use_sde and self.sde_sample_freq > 0 and num_collected_steps % self.sde_sample_freq == 0:
                self._reset_noise(n_envs)
            # A callback may have changed the networks, or put in methods of its own.
            if shows_locals or self.num_timesteps < learning_starts:
                actions, buffer_actions = self._sample_action(learning_starts, action_noise, n_envs)
            else:
                actions, buffer_actions = self._explore(networks, action_noise)
            new_obs, rewards, dones, infos = step_envs(actions)
            self.num_timesteps += n_envs
            num_collected_steps += 1

            if shows_locals:
                callback.update_locals(locals())
            if not (callback.on_step() if shows_locals else callback.after_step(infos, dones)):
                return RolloutReturn(num_collected_steps * n_envs, num_collected_episodes, continue_training=False)

            ended = indices_of(dones)
            if ended or not stores_arrays:
                self._update_info_buffer(infos, dones)
                self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)
            else:
                self._store_unfinished(replay_buffer, buffer_actions, new_obs, rewards)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            for index in ended:
                num_collected_episodes += 1
                self._end_episode(index, action_noise, log_interval)
        callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * n_envs, num_collected_episodes, continue_training=True)

    @torch.no_grad()
    def _reset_noise(self, n_envs: int) -> None:
        self.actor.reset_noise(n_envs)  # type: ignore[operator]

    def _store_unfinished(self, buffer: Any, actions: np.ndarray, new_obs: Any, rewards: np.ndarray) -> None:
        """Does what `_store_transition` would. The buffer holds what the envs gave, before any normalisation."""
        normalizer = self._vec_normalize_env
        if normalizer is None:
            self._last_original_obs = self._last_obs
            replay.add_unfinished(buffer, self._last_obs, new_obs, actions, rewards)
        else:
            original = each_array(np.copy, normalizer.old_obs)
            replay.add_unfinished(buffer, self._last_original_obs, original, actions, normalizer.old_reward)
            self._last_original_obs = original
        self._last_obs = new_obs

    def _end_episode(self, env_index: int, action_noise: Any, log_interval: int | None) -> None:
        self._episode_num += 1
        if action_noise is not None and self.n_envs > 1:
            action_noise.reset(indices=[env_index])
        elif action_noise is not None:
            action_noise.reset()
        if log_interval is not None and self._episode_num % log_interval == 0:
            self.dump_logs()

"""What PPO and A2C share: their networks, and collecting rollouts."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor

from seedbed.engines.fast.actors import Actor, build_actor
from seedbed.engines.fast.algorithm import FastAlgorithm
from seedbed.engines.fast.batch import Batch
from seedbed.engines.fast.coverage import uncovered_setting
from seedbed.engines.fast.features import as_columns, each_array, indices_of, store_row
from seedbed.engines.fast.kernels.compiling import NO_MATRIX
from seedbed.engines.fast.kernels.statistics import generalised_advantages
from seedbed.engines.fast.mlp import Mlp
from seedbed.engines.fast.normalising import step_function
from seedbed.engines.fast.parameters import TrainedParameters, linear_layers, tensors_of
from seedbed.errors import UserError


class ActorCritic(NamedTuple):
    actor: Actor
    critic: Mlp
    parameters: TrainedParameters
    # None for discrete actions.
    log_std: np.ndarray | None


class _Timeout(NamedTuple):
    """A step of a rollout at which a time limit cut off an episode."""

    step: int
    env_index: int
    terminal_features: np.ndarray


class FastOnPolicy(FastAlgorithm[ActorCritic], OnPolicyAlgorithm):
    """Collects rollouts into SB3's buffer. A subclass adds the update, as `train`."""

    def _setup_model(self) -> None:
        super()._setup_model()
        self._require_coverage()

    def _require_coverage(self) -> None:
        if uncovered := uncovered_setting(self):
            raise UserError(f"engine: fast does not cover {uncovered}. Use `engine: sb3` for this agent.")

    def _parts(self) -> list[Any]:
        return [self.policy, self.policy.optimizer]

    def _build_networks(self) -> ActorCritic:
        policy: Any = self.policy
        actor_layers = linear_layers(policy.mlp_extractor.policy_net, policy.action_net)
        critic_layers = linear_layers(policy.mlp_extractor.value_net, policy.value_net)
        log_stds = [policy.log_std] if hasattr(policy, "log_std") else []
        parameters = TrainedParameters(tensors_of(actor_layers + critic_layers) + log_stds, policy.optimizer)
        tanh = policy.activation_fn is torch.nn.Tanh
        return ActorCritic(
            actor=build_actor(policy, parameters, parameters.mlp(actor_layers, tanh)),
            critic=parameters.mlp(critic_layers, tanh),
            parameters=parameters,
            log_std=parameters.view(parameters.weights, policy.log_std) if log_stds else None,
        )

    def networks(self) -> ActorCritic:
        networks = super().networks()
        if networks is None:
            self._require_coverage()
        assert networks is not None
        return networks

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        """As SB3's, and sooner for a batch."""
        count = self.features.count(observation)
        if not count:
            return super().predict(observation, state, episode_start, deterministic)
        return self._predict_batch(observation, count, None, deterministic), state

    def _predict_batch(self, observations: Any, count: int, action_masks: Any, deterministic: bool) -> np.ndarray:
        features = self.features.columns(observations, count)
        actions = self.networks().actor.act(features, _mask_columns(action_masks, count), deterministic)
        return self._for_the_env(actions.reshape(count, *self.action_space.shape))  # type: ignore[misc]

    def _for_the_env(self, actions: np.ndarray) -> np.ndarray:
        space = self.action_space
        if not isinstance(space, spaces.Box):
            return actions
        if self.use_sde and self.policy.squash_output:
            return self.policy.unscale_action(actions)
        return np.minimum(np.maximum(actions, space.low), space.high)

    def collect_rollouts(
        self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = False
    ) -> bool:
        """Fills the buffer, and gives False if the callback stops training.

        Only the actor runs at each step. Values and log-probabilities come afterwards, in one batch. Callbacks read
        this function's local variables, so those that SB3's version has keep their names.
        """
        n_envs = env.num_envs
        rollout_buffer.reset()
        if self.use_sde:
            self._reset_noise(n_envs)
        callback.on_rollout_start()
        networks = self.networks()
        shows_locals = self._note_callback(callback)
        step_envs = step_function(env)
        action_shape = (n_envs, *self.action_space.shape)  # type: ignore[misc]
        actions_by_step = rollout_buffer.actions.reshape(n_rollout_steps, *action_shape)
        action_masks, masks = None, NO_MATRIX
        timeouts: list[_Timeout] = []
        for n_steps in range(n_rollout_steps):
            if self.use_sde and self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0:
                self._reset_noise(n_envs)
            if use_masking:
                action_masks = get_action_masks(env)
                masks = _mask_columns(action_masks, n_envs)
                rollout_buffer.action_masks[n_steps] = masks.T
            features = self.features.columns(self._last_obs, n_envs)
            actions = networks.actor.act(features, masks).reshape(action_shape)
            clipped_actions = self._for_the_env(actions)
            new_obs, rewards, dones, infos = step_envs(clipped_actions)
            self.num_timesteps += n_envs

            if shows_locals:
                callback.update_locals(self._tensor_locals(networks, features, actions, masks) | locals())
            else:
                callback.locals["infos"] = infos
                callback.locals["dones"] = dones
            if not callback.on_step():
                return False
            if shows_locals:
                networks = self.networks()

            self._update_info_buffer(infos, dones)
            for index in indices_of(dones):
                last = infos[index].get("terminal_observation")
                if last is not None and infos[index].get("TimeLimit.truncated"):
                    timeouts.append(_Timeout(n_steps, index, self.features.columns(each_array(np.array, last), 1)))
            store_row(rollout_buffer.observations, n_steps, self._last_obs)
            actions_by_step[n_steps] = actions
            rollout_buffer.rewards[n_steps] = rewards
            rollout_buffer.episode_starts[n_steps] = self._last_episode_starts
            rollout_buffer.pos += 1
            self._last_obs = new_obs
            self._last_episode_starts = dones

        last_values = self._finish_rollout(rollout_buffer, networks, timeouts, shows_locals)
        if shows_locals:
            callback.update_locals({"values": torch.from_numpy(last_values.T), "n_steps": n_rollout_steps})
        callback.on_rollout_end()
        return True

    @torch.no_grad()
    def _reset_noise(self, n_envs: int) -> None:
        self.policy.reset_noise(n_envs)

    def _tensor_locals(
        self, networks: ActorCritic, features: np.ndarray, actions: np.ndarray, masks: np.ndarray
    ) -> dict[str, Any]:
        """The tensors that SB3's loop would show a callback."""
        log_probs, _ = networks.actor.evaluate(features, as_columns(actions, len(actions)), masks)
        return {
            "obs_tensor": obs_as_tensor(self._last_obs, self.device),  # type: ignore[arg-type]
            "values": torch.from_numpy(networks.critic.forward(features).T),
            "log_probs": torch.from_numpy(log_probs),
        }

    def _finish_rollout(
        self, buffer: Any, networks: ActorCritic, timeouts: list[_Timeout], is_watched: bool
    ) -> np.ndarray:
        """Fills in the values, log-probabilities, advantages and returns. Gives the values of the last observations."""
        rollout = self._rollout()
        rollout.values[:] = networks.critic.forward(rollout.features)[0]
        if self._update_reads_log_probs() or is_watched:
            rollout.log_probs[:], _ = networks.actor.evaluate(rollout.features, rollout.actions, rollout.masks)
        if timeouts:
            # The task did not end where a time limit cut it off, so that state's value is added to the reward.
            steps, env_indices, features = zip(*timeouts, strict=True)
            buffer.rewards[steps, env_indices] += self.gamma * networks.critic.forward(np.hstack(features))[0]
        last_values = networks.critic.forward(self.features.columns(self._last_obs, buffer.n_envs))
        generalised_advantages(
            buffer.rewards,
            buffer.values,
            buffer.episode_starts,
            last_values[0],
            np.asarray(self._last_episode_starts, np.float32),
            buffer.gamma,
            buffer.gae_lambda,
            buffer.advantages,
        )
        buffer.returns = buffer.advantages + buffer.values
        buffer.full = True
        return last_values

    def _update_reads_log_probs(self) -> bool:
        return True

    def _rollout(self) -> Batch:
        """The buffer's samples, step by step. A callback may have put in arrays of its own."""
        buffer: Any = self.rollout_buffer
        count = buffer.rewards.size
        masks = np.empty((0, count), np.float32)
        if hasattr(buffer, "action_masks"):
            masks = as_columns(buffer.action_masks, count)
        vectors = (buffer.advantages, buffer.returns, buffer.values, buffer.log_probs)
        return Batch(
            self.features.columns(buffer.observations, count),
            as_columns(buffer.actions, count),
            masks,
            *[np.asarray(vector, np.float32).ravel() for vector in vectors],
        )

    def _shared_metrics(self, networks: ActorCritic, rollout: Batch) -> dict[str, float]:
        """What both PPO and A2C log of an update."""
        metrics = {"explained_variance": rollout.explained_variance()}
        if networks.log_std is not None:
            metrics["std"] = float(np.exp(networks.log_std).mean())
        return metrics


def _mask_columns(action_masks: Any, count: int) -> np.ndarray:
    return NO_MATRIX if action_masks is None else as_columns(np.asarray(action_masks), count)

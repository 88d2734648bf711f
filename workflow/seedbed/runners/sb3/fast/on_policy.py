"""What PPO and A2C share: their networks, and collecting rollouts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor

from seedbed.runners.sb3.fast.actors import Actor, KernelActor, build_actor
from seedbed.runners.sb3.fast.algorithm import FastAlgorithm
from seedbed.runners.sb3.fast.batch import Batch
from seedbed.runners.sb3.fast.compiled_rollouts import CompiledRollouts, Timeout, truncated_episodes
from seedbed.runners.sb3.fast.features import as_columns, indices_of, store_row
from seedbed.runners.sb3.fast.kernels.compiling import NO_MATRIX, NO_VECTOR
from seedbed.runners.sb3.fast.kernels.statistics import generalised_advantages
from seedbed.runners.sb3.fast.mlp import Mlp
from seedbed.runners.sb3.fast.normalising import step_function
from seedbed.runners.sb3.fast.parameters import TrainedParameters, linear_layers, tensors_of


class ActorCritic(NamedTuple):
    actor: Actor
    critic: Mlp
    parameters: TrainedParameters
    # None for discrete actions.
    log_std: np.ndarray | None
    # The actor takes so many of the features, from the first on. The rest are the state, which only the critic sees.
    actor_inputs: int
    # None where the general loop must play.
    compiled_rollouts: CompiledRollouts | None

    def evaluate_actions(
        self, features: np.ndarray, actions: np.ndarray, masks: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The log-probability of each action, and the mean entropy."""
        return self.actor.evaluate(features[: self.actor_inputs], actions, masks)


class FastOnPolicy(FastAlgorithm[ActorCritic], OnPolicyAlgorithm):
    """Collects rollouts into SB3's buffer. A subclass adds the update."""

    def _update(self, networks: ActorCritic) -> None:
        raise NotImplementedError

    def _parts(self) -> list[Any]:
        return [self.policy.optimizer, self.rollout_buffer]

    def _build_networks(self) -> ActorCritic:
        policy: Any = self.policy
        actor_layers = linear_layers(policy.mlp_extractor.policy_net, policy.action_net)
        critic_layers = linear_layers(policy.mlp_extractor.value_net, policy.value_net)
        log_stds = [policy.log_std] if hasattr(policy, "log_std") else []
        parameters = TrainedParameters(tensors_of(actor_layers + critic_layers) + log_stds, policy.optimizer)
        tanh = policy.activation_fn is torch.nn.Tanh
        actor = build_actor(policy, parameters, parameters.mlp(actor_layers, tanh))
        compiled_rollouts = None
        if isinstance(actor, KernelActor) and isinstance(self.observation_space, spaces.Box):
            compiled_rollouts = CompiledRollouts(self, actor)
        return ActorCritic(
            actor=actor,
            critic=parameters.mlp(critic_layers, tanh),
            parameters=parameters,
            log_std=parameters.view(parameters.weights, policy.log_std) if log_stds else None,
            actor_inputs=policy.pi_features_extractor.features_dim,
            compiled_rollouts=compiled_rollouts,
        )

    def train(self) -> None:
        """Learns from the rollout."""
        networks = self.networks()
        if networks is None:
            super().train()
            return
        self._update_learning_rate(self.policy.optimizer)
        self._update(networks)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        """As SB3's, and sooner for a batch."""
        count = self.actor_features.count(observation)
        networks = self.networks() if count else None
        if not count or networks is None:
            return super().predict(observation, state, episode_start, deterministic)
        return self._predict_batch(networks, observation, count, None, deterministic), state

    def _predict_batch(
        self, networks: ActorCritic, observations: Any, count: int, action_masks: Any, deterministic: bool
    ) -> np.ndarray:
        rows = self.actor_features.rows(observations, count)
        draws = None if deterministic else networks.actor.draws(1, count)[0]
        actions = networks.actor.act(rows, _mask_columns(action_masks, count), draws)
        return self._action_bounding()(actions)

    def _action_bounding(self) -> Callable[[np.ndarray], np.ndarray]:
        """What brings a batch of actions into the env's bounds."""
        space = self.action_space
        if not isinstance(space, spaces.Box):
            return np.asarray
        if self.use_sde and self.policy.squash_output:
            return self.policy.unscale_action
        # With one env the shapes are then equal, and NumPy is several times quicker.
        low, high = space.low[None], space.high[None]
        return lambda actions: np.minimum(np.maximum(actions, low), high)

    def collect_rollouts(
        self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int, use_masking: bool = False
    ) -> bool:
        """Fills the buffer, and returns False if the callback stops training.

        Only the actor runs at each step. Values and log-probabilities come afterwards, in one batch, unless a callback
        has changed the policy on the way.
        """
        if (networks := self.networks()) is None:
            masking = {"use_masking": use_masking} if hasattr(rollout_buffer, "action_masks") else {}
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps, **masking)
        n_envs = env.num_envs
        if not self._is_left_alone:
            self.policy.set_training_mode(False)  # For what a callback may add to it.
        rollout_buffer.reset()
        if self.use_sde:
            self._reset_noise(n_envs)
        rollout_draws = networks.actor.draws(n_rollout_steps, n_envs)
        callback.on_rollout_start()
        networks = self.networks()
        shows_locals = self._record_callback(callback)
        if networks and networks.compiled_rollouts and not (shows_locals or use_masking):
            is_complete = self._play_compiled(networks, env, callback, rollout_buffer, rollout_draws)
        else:
            is_complete = self._play(env, callback, rollout_buffer, rollout_draws, use_masking)
        if not is_complete:
            return False
        last_values = self._values(self.networks(), self._last_obs, n_envs)
        self._finish_rollout(rollout_buffer, last_values)
        if shows_locals:
            callback.update_locals({"values": torch.from_numpy(last_values.T), "n_steps": n_rollout_steps})
        callback.on_rollout_end()
        return True

    def _play_compiled(self, networks: ActorCritic, env: Any, callback: Any, buffer: Any, draws: np.ndarray) -> bool:
        rollouts = networks.compiled_rollouts
        assert rollouts is not None
        timeouts = rollouts.play(env, callback, buffer, draws)
        if timeouts is None:
            return False
        needs_log_probs = self._update_reads_log_probs()
        # With one env, acting sums in another order than the update, whose first ratios should be exactly 1.
        if needs_log_probs and env.num_envs > 1:
            rollouts.fill_log_probs(buffer)
            needs_log_probs = False
        self._evaluate_rollout(buffer, networks, timeouts, needs_log_probs)
        return True

    def _play(self, env: Any, callback: Any, rollout_buffer: Any, rollout_draws: np.ndarray, use_masking: bool) -> bool:
        """The general loop. Callbacks read its local variables, so those that SB3's version has keep their names."""
        networks, shows_locals = self.networks(), not self._is_left_alone
        n_rollout_steps, n_envs, _ = rollout_draws.shape
        first_weights = networks.parameters.weights.copy() if networks and shows_locals else NO_VECTOR
        has_one_policy = networks is not None
        step_envs = step_function(env, shows_locals)
        actions_by_step = rollout_buffer.actions.reshape(n_rollout_steps, n_envs, *self.action_space.shape)  # type: ignore[misc]
        bound_actions = self._action_bounding()
        action_masks, masks = None, NO_MATRIX
        timeouts: list[Timeout] = []
        for n_steps, draws in enumerate(rollout_draws):
            if self.use_sde and self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0:
                self._reset_noise(n_envs)
            if use_masking:
                action_masks = get_action_masks(env)
                masks = _mask_columns(action_masks, n_envs)
                rollout_buffer.action_masks[n_steps] = masks.T
            if networks is None:
                actions, tensors = self._act_in_torch(action_masks)
            else:
                rows = self.actor_features.rows(self._last_obs, n_envs)
                actions = networks.actor.act(rows, masks, draws)
                tensors = self._tensor_locals(networks, actions, masks) if shows_locals else {}
            clipped_actions = bound_actions(actions)
            new_obs, rewards, dones, infos = step_envs(clipped_actions)
            self.num_timesteps += n_envs

            if shows_locals:
                callback.update_locals(locals() | tensors)
            if not (callback.on_step() if shows_locals else callback.after_step(infos, dones)):
                return False
            if shows_locals:
                rollout_buffer.values[n_steps] = tensors["values"].flatten()
                rollout_buffer.log_probs[n_steps] = tensors["log_probs"]
                bound_actions = self._action_bounding()
                networks = self.networks()
                if networks is None or not np.array_equal(first_weights, networks.parameters.weights):
                    has_one_policy = False

            ended = indices_of(dones)
            if shows_locals:
                self._update_info_buffer(infos, dones)
            elif ended:
                self._update_info_buffer([infos[index] for index in ended], dones[ended])
            for index, last in truncated_episodes(infos, ended):
                value = self._values(networks, last, 1).item() if shows_locals else np.nan
                timeouts.append(Timeout(n_steps, index, self.features.columns(last, 1), value))
            store_row(rollout_buffer.observations, n_steps, self._last_obs)
            actions_by_step[n_steps] = actions
            rollout_buffer.rewards[n_steps] = rewards
            rollout_buffer.episode_starts[n_steps] = self._last_episode_starts
            rollout_buffer.pos += 1
            self._last_obs = new_obs
            self._last_episode_starts = dones

        if networks is not None and has_one_policy:
            self._evaluate_rollout(rollout_buffer, networks, timeouts, shows_locals or self._update_reads_log_probs())
        else:
            for timeout in timeouts:
                rollout_buffer.rewards[timeout.step, timeout.env_index] += self.gamma * timeout.terminal_value
        return True

    @torch.no_grad()
    def _reset_noise(self, n_envs: int) -> None:
        self.policy.reset_noise(n_envs)

    def _tensor_locals(self, networks: ActorCritic, actions: np.ndarray, masks: np.ndarray) -> dict[str, Any]:
        """The tensors that SB3's loop would show a callback."""
        features = self.features.columns(self._last_obs, len(actions))
        log_probs, _ = networks.evaluate_actions(features, as_columns(actions, len(actions)), masks)
        return {
            "obs_tensor": obs_as_tensor(self._last_obs, self.device),  # type: ignore[arg-type]
            "values": torch.from_numpy(networks.critic.forward(features).T),
            "log_probs": torch.from_numpy(log_probs),
        }

    @torch.no_grad()
    def _act_in_torch(self, action_masks: Any) -> tuple[np.ndarray, dict[str, Any]]:
        """The actions and `_tensor_locals`, for the rest of a rollout in which the policy has left the kernels."""
        obs_tensor = obs_as_tensor(self._last_obs, self.device)  # type: ignore[arg-type]
        masks = {} if action_masks is None else {"action_masks": action_masks}
        actions, values, log_probs = self.policy(obs_tensor, **masks)
        return actions.numpy(), {"obs_tensor": obs_tensor, "values": values, "log_probs": log_probs}

    def _values(self, networks: ActorCritic | None, observations: Any, count: int) -> np.ndarray:
        """A row with the value of each of `count` observations."""
        if networks is not None:
            return networks.critic.forward(self.features.columns(observations, count))
        with torch.no_grad():
            return self.policy.predict_values(self.policy.obs_to_tensor(observations)[0]).numpy().reshape(1, count)

    def _evaluate_rollout(
        self, buffer: Any, networks: ActorCritic, timeouts: list[Timeout], with_log_probs: bool
    ) -> None:
        """Fills in the values of a rollout that these networks have played from start to end."""
        count = buffer.rewards.size
        features = self.features.columns(buffer.observations, count)
        buffer.values[:] = networks.critic.forward(features).reshape(buffer.values.shape)
        if with_log_probs:
            masks = _mask_columns(getattr(buffer, "action_masks", None), count)
            log_probs, _ = networks.evaluate_actions(features, as_columns(buffer.actions, count), masks)
            buffer.log_probs[:] = log_probs.reshape(buffer.log_probs.shape)
        if timeouts:
            # The task did not end where a time limit cut it off, so that state's value is added to the reward.
            steps, env_indices, lasts, _ = zip(*timeouts, strict=True)
            buffer.rewards[steps, env_indices] += self.gamma * networks.critic.forward(np.hstack(lasts))[0]

    def _finish_rollout(self, buffer: Any, last_values: np.ndarray) -> None:
        """Fills in the advantages and returns."""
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

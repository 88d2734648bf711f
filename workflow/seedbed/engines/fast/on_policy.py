"""What PPO and A2C share for MLP policies: collecting rollouts with NumPy in place of torch."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor

from seedbed.engines.fast.acting import deterministic_actions, is_plain_batch
from seedbed.engines.fast.batch import Batch, as_columns
from seedbed.engines.fast.distributions import evaluate_actions
from seedbed.engines.fast.networks import STATE_CLASSES, Networks
from seedbed.errors import UserError

_UNCOVERED_OPTIMIZER_OPTIONS = ("weight_decay", "amsgrad", "momentum", "centered", "maximize")


class _Timeout(NamedTuple):
    """A step of a rollout at which a time limit cut off an episode."""

    step: int
    env_index: int
    terminal_observation: Any


class FastOnPolicy(OnPolicyAlgorithm):
    """Collects rollouts into SB3's buffer. A subclass adds the update, as `train`."""

    # A slot is not in __dict__, so neither `save` nor a checkpoint takes it along.
    __slots__ = ("_networks",)

    def _setup_model(self) -> None:
        given_kwargs = self.policy_kwargs
        optimizer_class = given_kwargs.get("optimizer_class", torch.optim.Adam)
        if optimizer_class in STATE_CLASSES:
            self.policy_kwargs = given_kwargs | {"optimizer_class": STATE_CLASSES[optimizer_class]}
        if optimizer_class is torch.optim.Adam:
            # SB3 picks this epsilon only where it sees torch's own Adam.
            self.policy_kwargs.setdefault("optimizer_kwargs", {"eps": 1e-5})
        super()._setup_model()
        self.policy_kwargs = given_kwargs  # `save` stores these, and plain SB3 must be able to load them.
        if uncovered := next(self._uncovered_settings(optimizer_class), None):
            raise UserError(f"engine: fast does not cover {uncovered}. Use `engine: sb3` for this agent.")

    def _uncovered_settings(self, optimizer_class: type) -> Iterator[str]:
        policy = self.policy
        if self.device.type != "cpu":
            yield "a GPU"
        if self.use_sde:
            yield "gSDE"
        if not isinstance(self.action_space, spaces.Box | spaces.Discrete):
            yield f"{type(self.action_space).__name__} actions"
        if not isinstance(self.observation_space, spaces.Box | spaces.Discrete | spaces.MultiBinary):
            yield f"{type(self.observation_space).__name__} observations"
        if is_image_space(self.observation_space):
            yield "images"
        if type(policy) is not ActorCriticPolicy:
            yield f"the policy {type(policy).__name__}"
        if type(policy.features_extractor) is not FlattenExtractor:
            yield "a features extractor"
        if policy.activation_fn not in (torch.nn.Tanh, torch.nn.ReLU):
            yield "activations other than Tanh and ReLU"
        if optimizer_class not in STATE_CLASSES:
            yield f"the optimiser {type(policy.optimizer).__name__}"
        for option in _UNCOVERED_OPTIMIZER_OPTIONS:
            if policy.optimizer.defaults.get(option):
                yield f"the optimiser's {option}"
        if type(self.rollout_buffer) is not RolloutBuffer:
            yield "a custom rollout buffer"

    def networks(self) -> Networks:
        """The policy in NumPy. It is built again whenever the policy's memory has moved."""
        if not hasattr(self, "_networks") or not self._networks.is_view_of(self.policy):  # type: ignore[has-type]
            self._networks = Networks(self.policy)
        return self._networks

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        """Gives the same as SB3's `predict`, and sooner for deterministic actions on a plain batch."""
        if deterministic and is_plain_batch(observation, self.observation_space):
            return deterministic_actions(self.policy, observation), state
        return super().predict(observation, state, episode_start, deterministic)

    def _features(self, observations: Any, count: int) -> np.ndarray:
        """The networks' input for `count` observations, with a column for each."""
        if isinstance(self.observation_space, spaces.Discrete):
            one_hot = np.arange(self.observation_space.n)[:, None] == observations.reshape(count)
            return one_hot.astype(np.float32)
        return observations.reshape(count, -1).T.astype(np.float32, copy=False)

    def collect_rollouts(self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        """Fills the buffer, and gives False if the callback stops training.

        Only the actor runs at each step. Values and log-probabilities come afterwards, in one batch. Callbacks read
        this function's local variables, so those that SB3's version has keep their names.
        """
        n_envs = env.num_envs
        action_space = cast(spaces.Box, self.action_space)
        rollout_buffer.reset()
        callback.on_rollout_start()
        networks = self.networks()
        continuous = networks.log_std is not None
        noise = _exploration_noise(networks, n_rollout_steps, n_envs)
        callback_reads_locals = not getattr(callback, "reads_only_outcomes", False)
        # Views of the buffer in the env's own shapes.
        observations_by_step = rollout_buffer.observations.reshape(n_rollout_steps, *np.shape(self._last_obs))  # type: ignore[arg-type]
        actions_by_step = rollout_buffer.actions.reshape(n_rollout_steps, n_envs, *action_space.shape)
        timeouts = []
        for n_steps, step_noise in enumerate(noise):
            features = self._features(self._last_obs, n_envs)
            noisy_output = networks.actor.forward(features)
            noisy_output += step_noise
            if continuous:
                actions = noisy_output.T.reshape(n_envs, *action_space.shape)
                clipped_actions = np.minimum(np.maximum(actions, action_space.low), action_space.high)
            else:
                actions = clipped_actions = noisy_output.argmax(0)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += n_envs

            if callback_reads_locals:
                callback.update_locals(self._tensor_locals(networks, features, actions) | locals())
            else:
                callback.locals["infos"] = infos
                callback.locals["dones"] = dones
            if not callback.on_step():
                return False

            for index, info in enumerate(infos):
                if info.get("TimeLimit.truncated") and dones[index] and info.get("terminal_observation") is not None:
                    timeouts.append(_Timeout(n_steps, index, info["terminal_observation"]))
            self._update_info_buffer(infos, dones)
            observations_by_step[n_steps] = self._last_obs
            actions_by_step[n_steps] = actions
            rollout_buffer.rewards[n_steps] = rewards
            rollout_buffer.episode_starts[n_steps] = self._last_episode_starts
            rollout_buffer.pos += 1
            self._last_obs = new_obs
            self._last_episode_starts = dones

        # A2C's update does not read the log-probabilities.
        self._evaluate_rollout(rollout_buffer, networks, with_log_probs=callback_reads_locals or isinstance(self, PPO))
        last_values = networks.critic.forward(self._features(self._last_obs, n_envs))
        if timeouts:
            self._bootstrap_timeouts(rollout_buffer, networks, timeouts)
        _compute_returns_and_advantage(rollout_buffer, last_values, np.asarray(self._last_episode_starts))
        rollout_buffer.full = True
        callback.update_locals({"values": torch.from_numpy(last_values.T), "n_steps": n_rollout_steps})
        callback.on_rollout_end()
        return True

    def _tensor_locals(self, networks: Networks, features: np.ndarray, actions: np.ndarray) -> dict[str, torch.Tensor]:
        """The tensors that SB3's loop would show a callback."""
        distribution = evaluate_actions(networks, features, as_columns(actions, len(actions)))
        return {
            "obs_tensor": torch.as_tensor(self._last_obs),
            "values": torch.from_numpy(networks.critic.forward(features).T),
            "log_probs": torch.from_numpy(distribution.log_prob),
        }

    def _evaluate_rollout(self, buffer: Any, networks: Networks, with_log_probs: bool) -> None:
        count = buffer.rewards.size
        features = self._features(buffer.observations, count)
        if with_log_probs:
            buffer.log_probs.flat = evaluate_actions(networks, features, as_columns(buffer.actions, count)).log_prob
        buffer.values.flat = networks.critic.forward(features)

    def _bootstrap_timeouts(self, buffer: Any, networks: Networks, timeouts: list[_Timeout]) -> None:
        """Adds the value of each state that a time limit cut off to its reward, since the task did not end there."""
        steps, env_indices, observations = zip(*timeouts, strict=True)
        [terminal_values] = networks.critic.forward(self._features(np.array(observations), len(timeouts)))
        buffer.rewards[steps, env_indices] += self.gamma * terminal_values

    def _rollout_batch(self) -> Batch:
        """The whole rollout in SB3's order: all steps of one env, and then those of the next."""
        buffer = self.rollout_buffer
        count = buffer.rewards.size
        stacked = np.array([buffer.advantages.T, buffer.returns.T, buffer.values.T, buffer.log_probs.T], np.float32)
        advantages, returns, values, log_probs = stacked.reshape(4, count)
        features = self._features(buffer.observations.swapaxes(0, 1), count)
        actions = as_columns(buffer.actions.swapaxes(0, 1), count)
        return Batch(features, actions, advantages, returns, values, log_probs)

    def _record_update(self, networks: Networks, batch: Batch, metrics: dict[str, float]) -> None:
        """Logs an update's own metrics, and those that PPO and A2C share, under SB3's tags."""
        for name, value in metrics.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/explained_variance", batch.explained_variance())
        if networks.log_std is not None:
            self.logger.record("train/std", float(np.exp(networks.log_std).mean()))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")


def _exploration_noise(networks: Networks, steps: int, n_envs: int) -> np.ndarray:
    """For each step, what to add to the actor's output so that the action is a sample of the policy."""
    shape = (steps, networks.actor.output_size, n_envs)
    if networks.log_std is None:
        # Adding Gumbel noise to logits and taking the largest is sampling from their softmax.
        return np.random.gumbel(size=shape).astype(np.float32)
    noise = np.random.normal(size=shape) * np.exp(networks.log_std)
    return noise.astype(np.float32)


def _compute_returns_and_advantage(buffer: Any, last_values: np.ndarray, last_dones: np.ndarray) -> None:
    """Generalised advantage estimation (GAE), as in the buffer's method of this name."""
    steps, n_envs = buffer.rewards.shape
    dones = np.vstack([buffer.episode_starts[1:], last_dones], dtype=np.float32)
    next_values = np.vstack([buffer.values[1:], last_values])
    discounts = buffer.gamma * (1 - dones)
    # These start as the TD errors, and are summed in place from the last step back.
    advantages = buffer.rewards + discounts * next_values - buffer.values
    buffer.advantages = advantages
    discounts *= buffer.gae_lambda
    if n_envs == 1:
        # NumPy's scalars are quicker than its rows of one.
        advantages = advantages[:, 0]
        discounts = discounts[:, 0]
    for step in reversed(range(steps - 1)):
        advantages[step] += discounts[step] * advantages[step + 1]
    buffer.returns = buffer.advantages + buffer.values

"""PPO and A2C for MLP policies, with NumPy in place of torch in the two loops: collecting and updating."""

import math
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor

from seedbed.engines.fast.acting import is_plain_batch, likeliest_actions
from seedbed.engines.fast.networks import STATE_CLASSES, Categorical, Gaussian, Networks
from seedbed.errors import UserError

_OPTIMIZER_OPTIONS = ("weight_decay", "amsgrad", "momentum", "centered", "maximize")


class _FastOnPolicy(OnPolicyAlgorithm):
    # A slot is not in __dict__, so neither `save` nor a checkpoint takes it along.
    __slots__ = ("_networks",)

    def _setup_model(self) -> None:
        given = self.policy_kwargs
        holder = STATE_CLASSES.get(given.get("optimizer_class", torch.optim.Adam))
        if holder is not None:
            # SB3 picks this epsilon only where it sees torch's own Adam.
            defaults = {"optimizer_kwargs": {"eps": 1e-5}} if issubclass(holder, torch.optim.Adam) else {}
            self.policy_kwargs = defaults | given | {"optimizer_class": holder}
        super()._setup_model()
        self.policy_kwargs = given  # `save` stores these, and plain SB3 must be able to load them.
        policy, seen, optimizer = self.policy, self.observation_space, self.policy.optimizer
        uncovered = {
            "a GPU": self.device.type != "cpu",
            "gSDE": self.use_sde,
            f"{type(self.action_space).__name__} actions": not isinstance(
                self.action_space, spaces.Box | spaces.Discrete
            ),
            f"{type(seen).__name__} observations": not isinstance(
                seen, spaces.Box | spaces.Discrete | spaces.MultiBinary
            ),
            "images": is_image_space(seen),
            f"the policy {type(policy).__name__}": type(policy) is not ActorCriticPolicy,
            "a features extractor": type(policy.features_extractor) is not FlattenExtractor,
            "activations other than Tanh and ReLU": policy.activation_fn not in (torch.nn.Tanh, torch.nn.ReLU),
            f"the optimiser {type(optimizer).__name__}": holder is None,
            **{f"the optimiser's {name}": optimizer.defaults.get(name) for name in _OPTIMIZER_OPTIONS},
            "a custom rollout buffer": type(self.rollout_buffer) is not RolloutBuffer,
        }
        if refused := next((name for name, found in uncovered.items() if found), None):
            raise UserError(f"engine: fast does not cover {refused}. Use `engine: sb3` for this agent.")

    def networks(self) -> Networks:
        if not hasattr(self, "_networks") or not self._networks.serves(self.policy):  # type: ignore[has-type]
            self._networks = Networks(self.policy)
        return self._networks

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        if deterministic and is_plain_batch(observation, self.observation_space):
            return likeliest_actions(self.policy, observation), state
        return super().predict(observation, state, episode_start, deterministic)

    def features(self, observations: Any, count: int) -> np.ndarray:
        if isinstance(self.observation_space, spaces.Discrete):
            return (np.arange(self.observation_space.n)[:, None] == observations.reshape(count)).astype(np.float32)
        return observations.reshape(count, -1).T.astype(np.float32, copy=False)

    def distribution(self, networks: Networks, features: np.ndarray, actions: np.ndarray) -> Categorical | Gaussian:
        return (Categorical if networks.log_std is None else Gaussian)(
            networks.actor.forward(features), actions, networks
        )

    def collect_rollouts(self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        """Only the actor runs at each step. Values and log-probabilities come afterwards, in one batch."""
        buffer, n_envs, space = rollout_buffer, env.num_envs, cast(spaces.Box, self.action_space)
        buffer.reset()
        callback.on_rollout_start()
        networks = self.networks()
        shape = (n_rollout_steps, len(networks.actor.layers[-1].bias), n_envs)
        # Adding Gumbel noise to logits and taking the largest is sampling from their softmax.
        noise = (
            np.random.gumbel(size=shape)
            if networks.log_std is None
            else np.random.normal(size=shape) * np.exp(networks.log_std)
        )
        noise = noise.astype(np.float32)
        watched, continuous = not getattr(callback, "reads_only_outcomes", False), networks.log_std is not None
        # Views of the buffer in the env's own shapes.
        observations_by_step = buffer.observations.reshape(n_rollout_steps, *np.shape(self._last_obs))  # type: ignore[arg-type]
        actions_by_step = buffer.actions.reshape(n_rollout_steps, n_envs, *space.shape)
        timed_out = []
        for n_steps, step_noise in enumerate(noise):
            features = self.features(self._last_obs, n_envs)
            sample = networks.actor.forward(features)
            sample += step_noise
            if continuous:
                actions = sample.T.reshape(n_envs, *space.shape)
                clipped_actions = np.minimum(np.maximum(actions, space.low), space.high)
            else:
                actions = clipped_actions = sample.argmax(0)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += n_envs
            if watched:
                callback.update_locals(self._tensor_locals(networks, features, actions) | locals())
            else:
                callback.locals["infos"], callback.locals["dones"] = infos, dones
            if not callback.on_step():
                return False
            for index, info in enumerate(infos):
                if info.get("TimeLimit.truncated") and dones[index] and info.get("terminal_observation") is not None:
                    timed_out.append((n_steps, index, info["terminal_observation"]))
            self._update_info_buffer(infos, dones)
            observations_by_step[n_steps], actions_by_step[n_steps] = self._last_obs, actions
            buffer.rewards[n_steps], buffer.episode_starts[n_steps] = rewards, self._last_episode_starts
            buffer.pos += 1
            self._last_obs, self._last_episode_starts = new_obs, dones
        values = torch.from_numpy(self._complete(buffer, networks, timed_out, watched))
        callback.update_locals({"values": values, "n_steps": n_rollout_steps})
        callback.on_rollout_end()
        return True

    def _tensor_locals(self, networks: Networks, features: np.ndarray, actions: np.ndarray) -> dict[str, Any]:
        """What SB3's loop would show a callback."""
        chosen = actions.reshape(len(actions), -1).T.astype(np.float32)
        return {
            "obs_tensor": torch.as_tensor(self._last_obs),
            "values": torch.from_numpy(networks.critic.forward(features).T),
            "log_probs": torch.from_numpy(self.distribution(networks, features, chosen).log_prob),
        }

    def _complete(
        self, buffer: Any, networks: Networks, timed_out: list[tuple[int, int, Any]], watched: bool
    ) -> np.ndarray:
        """Fills in values, log-probabilities, advantages (GAE) and returns. Gives the last observations' values."""
        steps, count = buffer.rewards.shape[0], buffer.rewards.size
        features = self.features(buffer.observations, count)
        if watched or isinstance(self, PPO):  # A2C's update does not read them.
            actions = buffer.actions.reshape(count, -1).T.astype(np.float32)
            buffer.log_probs.flat = self.distribution(networks, features, actions).log_prob
        buffer.values.flat = networks.critic.forward(features)
        last_values = networks.critic.forward(self.features(self._last_obs, self.n_envs))
        if timed_out:
            # A time limit is no end of the task, so the state that it cut off still has a value.
            rows, columns, observations = zip(*timed_out, strict=True)
            buffer.rewards[rows, columns] += (
                self.gamma * networks.critic.forward(self.features(np.array(observations), len(rows)))[0]
            )
        discounts = buffer.gamma * (
            1 - np.vstack([buffer.episode_starts[1:], np.asarray(self._last_episode_starts)], dtype=np.float32)
        )
        advantages = buffer.rewards + discounts * np.vstack([buffer.values[1:], last_values]) - buffer.values
        discounts *= buffer.gae_lambda
        # NumPy's scalars are quicker than its rows of one.
        sums, shares = (advantages[:, 0], discounts[:, 0]) if self.n_envs == 1 else (advantages, discounts)
        for step in reversed(range(steps - 1)):
            sums[step] += shares[step] * sums[step + 1]
        buffer.advantages, buffer.returns, buffer.full = advantages, advantages + buffer.values, True
        return last_values.T

    def batch(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Features, actions, and rows of advantages, returns, values and log-probabilities; in SB3's order."""
        buffer = self.rollout_buffer
        count = buffer.rewards.size
        rows = np.array([buffer.advantages.T, buffer.returns.T, buffer.values.T, buffer.log_probs.T], np.float32)
        actions = buffer.actions.swapaxes(0, 1).reshape(count, -1).T.astype(np.float32)
        return self.features(buffer.observations.swapaxes(0, 1), count), actions, rows.reshape(4, count)

    def record(self, networks: Networks, rows: np.ndarray, values: dict[str, float]) -> None:
        spread = _variance(rows[1])
        values["explained_variance"] = 1 - _variance(rows[1] - rows[2]) / spread if spread else math.nan
        if networks.log_std is not None:
            values["std"] = float(np.exp(networks.log_std).mean())
        for name, value in values.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")


def _variance(values: np.ndarray) -> float:
    centred = values - np.add.reduce(values) / len(values)
    return float(centred.dot(centred)) / len(values)


def _normalised(advantages: np.ndarray) -> np.ndarray:
    centred = advantages - np.add.reduce(advantages) / len(advantages)
    return centred / (math.sqrt(centred.dot(centred) / max(len(advantages) - 1, 1)) + 1e-8)


class FastPPO(_FastOnPolicy, PPO):  # type: ignore[misc]
    def train(self) -> None:
        self._update_learning_rate(self.policy.optimizer)
        networks, whole, progress = self.networks(), self.batch(), self._current_progress_remaining
        clips = {
            name: schedule(progress) for name in ("clip_range", "clip_range_vf") if (schedule := getattr(self, name))
        }
        losses: list[tuple[float, ...]] = []
        stopped = False
        for _ in range(self.n_epochs):
            order = np.random.permutation(whole[2].shape[1])
            shuffled, first_of_epoch = [part.take(order, axis=1) for part in whole], len(losses)
            for start in range(0, len(order), self.batch_size):
                features, actions, rows = [part[:, start : start + self.batch_size] for part in shuffled]
                losses.append(self._gradient(networks, features, actions, rows, **clips))
                if stopped := self.target_kl is not None and losses[-1][-1] > 1.5 * self.target_kl:
                    break
                networks.step(self.max_grad_norm)
            self._n_updates += 1
            if stopped:
                break
        table = np.array(losses)
        means = zip(
            ("policy_gradient_loss", "value_loss", "entropy_loss", "clip_fraction"), table.mean(axis=0), strict=False
        )
        last = {
            "approx_kl": table[first_of_epoch:, -1].mean(),
            "loss": table[-1, :3].dot([1, self.vf_coef, self.ent_coef]),
        }
        self.record(networks, whole[2], dict(means) | last | clips)

    def _gradient(
        self,
        networks: Networks,
        features: np.ndarray,
        actions: np.ndarray,
        rows: np.ndarray,
        clip_range: float,
        clip_range_vf: float | None = None,
    ) -> tuple[float, ...]:
        """Fills `networks.grad`. Gives the policy, value and entropy losses, the clipped share and the KL."""
        advantages, returns, old_values, old_log_probs = rows
        size = len(returns)
        if self.normalize_advantage and size > 1:
            advantages = _normalised(advantages)
        distribution = self.distribution(networks, features, actions)
        log_ratio = distribution.log_prob - old_log_probs
        ratio = np.exp(log_ratio)
        clamped = np.minimum(np.maximum(ratio, 1 - clip_range), 1 + clip_range)
        gain, clipped_gain = advantages * ratio, advantages * clamped
        networks.actor.backward(distribution.backward(gain * (gain <= clipped_gain) / -size, self.ent_coef))

        values = networks.critic.forward(features)[0]
        if clip_range_vf is None:
            errors = moving = values - returns
        else:
            change = values - old_values
            errors = old_values + change.clip(-clip_range_vf, clip_range_vf) - returns
            moving = errors * (np.abs(change) <= clip_range_vf)
        networks.critic.backward(moving[None] * (2 * self.vf_coef / size))
        return (
            -float(np.add.reduce(np.minimum(gain, clipped_gain))) / size,
            float(errors.dot(errors)) / size,
            -distribution.entropy,
            np.count_nonzero(ratio != clamped) / size,
            float(np.add.reduce(ratio - 1 - log_ratio)) / size,
        )


class FastA2C(_FastOnPolicy, A2C):  # type: ignore[misc]
    def train(self) -> None:
        self._update_learning_rate(self.policy.optimizer)
        networks, (features, actions, rows) = self.networks(), self.batch()
        advantages, size = _normalised(rows[0]) if self.normalize_advantage else rows[0], rows.shape[1]
        distribution = self.distribution(networks, features, actions)
        networks.actor.backward(distribution.backward(advantages / -size, self.ent_coef))
        errors = networks.critic.forward(features)[0] - rows[1]
        networks.critic.backward(errors[None] * (2 * self.vf_coef / size))
        networks.step(self.max_grad_norm)
        self._n_updates += 1
        losses = {
            "policy_loss": -float(advantages.dot(distribution.log_prob)) / size,
            "value_loss": float(errors.dot(errors)) / size,
        }
        self.record(networks, rows, losses | {"entropy_loss": -distribution.entropy})

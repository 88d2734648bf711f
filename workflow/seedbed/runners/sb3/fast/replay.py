"""Stores and samples transitions. SB3's plain buffers are used through their arrays, and any other by its methods."""

from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer

from seedbed.runners.sb3.fast.features import Features, as_columns, each_array, store_row
from seedbed.runners.sb3.fast.kernels import transitions as kernels


class Transitions(NamedTuple):
    """Samples along each array's last axis."""

    features: np.ndarray
    actions: np.ndarray
    next_features: np.ndarray
    rewards: np.ndarray
    # The weight of the next state's value, which is 0 where the task ended.
    discounts: np.ndarray

    def td_targets(self, next_values: np.ndarray, highest: bool = False) -> np.ndarray:
        """The rewards, plus the discounted lowest or highest of each sample's next values."""
        targets = np.empty(len(self.rewards), np.float32)
        kernels.td_targets(next_values, highest, self.rewards, self.discounts, targets)
        return targets


def is_plain(buffer: Any) -> bool:
    """Whether the functions here know all that the buffer does."""
    is_sb3s = type(buffer) in (ReplayBuffer, DictReplayBuffer) and "sample" not in vars(buffer)
    return is_sb3s and not buffer.optimize_memory_usage


def add_unfinished(buffer: Any, observations: Any, next_observations: Any, actions: np.ndarray, rewards: Any) -> None:
    """Adds a step at which no episode ended to a plain buffer."""
    row = buffer.pos
    store_row(buffer.observations, row, observations)
    store_row(buffer.next_observations, row, next_observations)
    buffer.actions[row] = actions.reshape(buffer.n_envs, -1)
    buffer.rewards[row] = rewards
    buffer.dones[row] = buffer.timeouts[row] = 0
    buffer.pos = (row + 1) % buffer.buffer_size
    buffer.full |= buffer.pos == 0


def sample(model: Any, size: int) -> Transitions:
    """The minibatch that the model's buffer would draw."""
    buffer, normalizer = model.replay_buffer, model.get_vec_normalize_env()
    features: Features = model.features
    if is_plain(buffer):
        rows = np.random.randint(0, buffer.size(), size)
        if buffer.n_envs > 1:
            rows = rows * buffer.n_envs + np.random.randint(0, buffer.n_envs, size)
        observations = each_array(_take, buffer.observations, rows)
        next_observations = each_array(_take, buffer.next_observations, rows)
        actions = _take(buffer.actions, rows)
        outcomes = np.empty((2, size), np.float32)
        kernels.gather_outcomes(buffer.rewards, buffer.dones, buffer.timeouts, rows, model.gamma, outcomes)
        rewards, discounts = outcomes[0], outcomes[1]
        if normalizer is not None:
            observations, next_observations = map(normalizer.normalize_obs, (observations, next_observations))
            rewards = normalizer.normalize_reward(rewards)
    else:
        drawn = buffer.sample(size, env=normalizer)
        observations = each_array(torch.Tensor.numpy, drawn.observations)
        next_observations = each_array(torch.Tensor.numpy, drawn.next_observations)
        actions, rewards = drawn.actions.numpy(), drawn.rewards.float().numpy().ravel()
        gammas = model.gamma if drawn.discounts is None else drawn.discounts
        discounts = (gammas * (1 - drawn.dones)).float().numpy().ravel()
    return Transitions(
        features.columns(observations, size),
        as_columns(actions, size),
        features.columns(next_observations, size),
        rewards,
        discounts,
    )


def _take(stored: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows` counts through the first two axes, the steps and the envs."""
    return stored.reshape(-1, *stored.shape[2:]).take(rows, axis=0)

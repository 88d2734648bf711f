"""Stores and samples transitions. SB3's plain buffers are used through their arrays, and any other by its methods."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.preprocessing import get_action_dim, get_flattened_obs_dim

from seedbed.runners.sb3.fast.features import as_columns, each_array, store_row
from seedbed.runners.sb3.fast.kernels import transitions as kernels
from seedbed.runners.sb3.fast.kernels.mlp import gather_columns
from seedbed.runners.sb3.fast.mlp import aligned_zeros


class Transitions:
    """Room for a minibatch, which each gradient step fills anew. The samples lie along each array's last axis."""

    def __init__(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any], size: int) -> None:
        self.size = size
        width = get_flattened_obs_dim(observation_space)
        rows = width + get_action_dim(action_space)
        # What critics take: the features above the actions.
        self.inputs, self.next_inputs = aligned_zeros(rows, size), aligned_zeros(rows, size)
        self.features, self.actions = np.split(self.inputs, [width])
        self.next_features, self.next_actions = np.split(self.next_inputs, [width])
        # SAC's kernel takes these as one array, and relies on their order.
        self.vectors = aligned_zeros(5, size)
        # A discount is the weight of the next state's value, which is 0 where the task ended.
        self.rewards, self.discounts, self.targets, self.log_probs, self.next_log_probs = self.vectors
        # For what an actor would do now.
        self.new_actions, self.action_grad = aligned_zeros(2, *self.actions.shape)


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


def random_indices(count: int, size: int) -> np.ndarray:
    """Uniform numbers below `count`. `randint` would spend more time on checking its arguments than on drawing."""
    indices = np.empty(size, np.int64)
    kernels.fill_indices(np.random.random(size), count, indices)
    return indices


def sample(model: Any, batch: Transitions) -> None:
    """Fills the batch as the model's buffer would."""
    buffer, normalizer, size = model.replay_buffer, model.get_vec_normalize_env(), batch.size
    if is_plain(buffer) and buffer.size():
        rows = random_indices(buffer.size(), size)
        if buffer.n_envs > 1:
            rows = rows * buffer.n_envs + random_indices(buffer.n_envs, size)
        outcomes = buffer.rewards, buffer.dones, buffer.timeouts
        kernels.gather_outcomes(*outcomes, rows, model.gamma, batch.rewards, batch.discounts)
        _gather(buffer.actions, rows, batch.actions)
        if normalizer is None and isinstance(buffer.observation_space, spaces.Box):
            _gather(buffer.observations, rows, batch.features)
            _gather(buffer.next_observations, rows, batch.next_features)
            return
        observations = each_array(_take, buffer.observations, rows)
        next_observations = each_array(_take, buffer.next_observations, rows)
        if normalizer is not None:
            observations, next_observations = map(normalizer.normalize_obs, (observations, next_observations))
            batch.rewards[:] = normalizer.normalize_reward(batch.rewards)
    else:
        drawn = buffer.sample(size, env=normalizer)
        observations = each_array(torch.Tensor.numpy, drawn.observations)
        next_observations = each_array(torch.Tensor.numpy, drawn.next_observations)
        batch.actions[:] = as_columns(drawn.actions.numpy(), size)
        batch.rewards[:] = drawn.rewards.numpy().ravel()
        gammas = model.gamma if drawn.discounts is None else drawn.discounts
        batch.discounts[:] = (gammas * (1 - drawn.dones)).numpy().ravel()
    batch.features[:] = model.features.columns(observations, size)
    batch.next_features[:] = model.features.columns(next_observations, size)


def _gather(stored: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    table = stored.reshape(-1, len(columns))
    if table.dtype == columns.dtype:
        gather_columns(table, rows, columns)
    else:
        columns[:] = table.take(rows, axis=0).T


def _take(stored: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows` counts through the first two axes, the steps and the envs."""
    return stored.reshape(-1, *stored.shape[2:]).take(rows, axis=0)

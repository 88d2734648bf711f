"""`predict` without SB3's checks and distribution objects. The torch operations are the same, and so are the bits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from torch import nn


def is_plain_batch(observation: Any, space: spaces.Space[Any]) -> bool:
    """Whether this is an array of several `Box` observations, which is all that the functions here take."""
    return (
        type(observation) is np.ndarray
        and isinstance(space, spaces.Box)
        and observation.ndim > 1
        and observation.shape[1:] == space.shape
    )


def _forward(layers: Iterable[nn.Module], observations: np.ndarray) -> torch.Tensor:
    x = torch.from_numpy(observations.reshape(len(observations), -1).astype(np.float32))
    for layer in layers:
        x = layer.forward(x)
    return x


@torch.no_grad()
def deterministic_actions(policy: Any, observations: np.ndarray) -> np.ndarray:
    """The likeliest actions of PPO's or A2C's policy."""
    output = _forward([*policy.mlp_extractor.policy_net, policy.action_net], observations)
    space = policy.action_space
    if isinstance(space, spaces.Box):
        return output.numpy().reshape(-1, *space.shape).clip(space.low, space.high)
    # Not the logits' argmax: rounding can tie two probabilities whose logits differ.
    probs = nn.functional.softmax(output - output.logsumexp(-1, keepdim=True), -1)
    return probs.numpy().argmax(axis=1)


@torch.no_grad()
def sac_actions(policy: Any, observations: np.ndarray, deterministic: bool) -> np.ndarray:
    """The actions of SAC's policy, in the env's own range."""
    actor = policy.actor
    latent = _forward(actor.latent_pi, observations)
    unsquashed = actor.mu.forward(latent)
    if not deterministic:
        stds = actor.log_std.forward(latent).clamp(LOG_STD_MIN, LOG_STD_MAX).exp()
        unsquashed = unsquashed + torch.empty_like(unsquashed).normal_() * stds
    actions = unsquashed.tanh().numpy().reshape(-1, *policy.action_space.shape)
    return policy.unscale_action(actions)

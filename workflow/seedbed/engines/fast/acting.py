"""`predict` without SB3's checks and distribution objects. The torch operations are the same, and so are the bits."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from torch import nn


def is_plain_batch(observation: Any, space: spaces.Space[Any]) -> bool:
    return (
        type(observation) is np.ndarray
        and isinstance(space, spaces.Box)
        and observation.ndim > 1
        and observation.shape[1:] == space.shape
    )


def _through(layers: Any, observations: np.ndarray) -> torch.Tensor:
    x = torch.from_numpy(observations.reshape(len(observations), -1).astype(np.float32))
    for layer in layers:
        x = layer.forward(x)
    return x


@torch.no_grad()
def likeliest_actions(policy: Any, observations: np.ndarray) -> np.ndarray:
    """Of PPO's and A2C's policy."""
    output, space = _through([*policy.mlp_extractor.policy_net, policy.action_net], observations), policy.action_space
    if isinstance(space, spaces.Box):
        return output.numpy().reshape(-1, *space.shape).clip(space.low, space.high)
    # Not the logits' argmax: rounding can tie two probabilities whose logits differ.
    return nn.functional.softmax(output - output.logsumexp(-1, keepdim=True), -1).numpy().argmax(axis=1)


@torch.no_grad()
def sac_actions(policy: Any, observations: np.ndarray, deterministic: bool) -> np.ndarray:
    actor = policy.actor
    latent = _through(actor.latent_pi, observations)
    output = actor.mu.forward(latent)
    if not deterministic:
        stds = actor.log_std.forward(latent).clamp(LOG_STD_MIN, LOG_STD_MAX).exp()
        output = output + torch.empty_like(output).normal_() * stds
    return policy.unscale_action(output.tanh().numpy().reshape(-1, *policy.action_space.shape))

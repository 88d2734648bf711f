"""SAC's update for MLP policies on the CPU, without autograd. It draws the same noise as SB3's, in the same order."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN, SACPolicy
from torch.optim.adam import adam

from seedbed.engines.fast.networks import Places
from seedbed.engines.fast.tower import Layer, Tower

_SQUASH_EPSILON = 1e-6
_ADAM_OPTIONS = ("lr", "eps", "weight_decay", "decoupled_weight_decay", "maximize", "amsgrad", "fused", "foreach")


def is_covered(model: Any) -> bool:
    return (
        model.device.type == "cpu"
        and type(model.policy) is SACPolicy
        and not model.use_sde
        and isinstance(model.observation_space, spaces.Box)
        and not is_image_space(model.observation_space)
        and type(model.actor.features_extractor) is FlattenExtractor
        and model.policy.activation_fn in (torch.nn.ReLU, torch.nn.Tanh)
    )


def _layer(linear: Any, learns: bool = True) -> Layer:
    """Views of a torch layer's weights and gradients, so that torch's optimiser can take the step."""
    tensors = linear.weight, linear.bias
    for each in tensors:
        if learns and each.grad is None:
            each.grad = torch.zeros_like(each)
    weights = [each.detach().numpy() for each in tensors]
    return Layer(*weights, *(each.grad.numpy() for each in tensors if learns))


def _step(optimizer: Any) -> None:
    """`optimizer.step()`, whose hooks and checks cost more than the fused step itself."""
    [group] = optimizer.param_groups
    weights = group["params"]
    states = [optimizer.state[each] for each in weights]
    if not all(states) or group["amsgrad"]:
        return optimizer.step()
    averages, squares, steps = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
    options = {name: group[name] for name in _ADAM_OPTIONS} | dict(zip(("beta1", "beta2"), group["betas"], strict=True))
    with torch.no_grad():
        adam(weights, [each.grad for each in weights], averages, squares, [], steps, **options)


class SacUpdate:
    def __init__(self, model: Any) -> None:
        self.policy, tanh = model.policy, model.policy.activation_fn is torch.nn.Tanh
        self.heads = [_layer(model.actor.mu), _layer(model.actor.log_std)]
        # The two heads act as one layer: means above log standard deviations.
        self.head = Layer(*(np.concatenate(pair) for pair in zip(*self.heads, strict=True)))
        self.actor = Tower([*(_layer(linear) for linear in list(model.actor.latent_pi)[::2]), self.head], tanh)
        self.critics = [Tower([_layer(each) for each in list(q)[::2]], tanh) for q in model.critic.q_networks]
        self.targets = [
            Tower([_layer(each, False) for each in list(q)[::2]], tanh) for q in model.critic_target.q_networks
        ]
        pairs = zip(model.critic.parameters(), model.critic_target.parameters(), strict=True)
        self.followed = [(own.detach(), target.detach()) for own, target in pairs]
        self.places = Places(list(self.policy.parameters()))
        self.grads = [(each, each.grad) for each in self.places.tensors]

    def serves(self, policy: Any) -> bool:
        return policy is self.policy and self.places.hold() and all(each.grad is grad for each, grad in self.grads)

    def step(self, model: Any, batch_size: int, update_targets: bool) -> dict[str, float]:
        batch = model.replay_buffer.sample(batch_size, env=model.get_vec_normalize_env())
        seen, taken, seen_next, dones, rewards = (each.float().numpy().reshape(batch_size, -1).T for each in batch[:5])
        discounts = model.gamma if batch.discounts is None else batch.discounts.numpy().T
        noise, next_noise = (torch.empty(batch_size, len(taken)).normal_().numpy().T for _ in range(2))

        actor, head = self.actor, self.head
        np.concatenate([each.weight for each in self.heads], out=head.weight)
        np.concatenate([each.bias for each in self.heads], out=head.bias)
        next_actions, next_log_probs, _ = _squashed(actor.forward(seen_next), next_noise)
        output = actor.forward(seen)
        actions, log_probs, spread = _squashed(output, noise)

        tuned = model.ent_coef_optimizer is not None
        ent_coef = math.exp(model.log_ent_coef.item()) if tuned else model.ent_coef_tensor.item()
        losses = {"ent_coef": ent_coef}
        if tuned:
            shortfall = float(log_probs.mean()) + model.target_entropy
            losses["ent_coef_loss"] = -model.log_ent_coef.item() * shortfall
            model.log_ent_coef.grad = torch.tensor([-shortfall])
            _step(model.ent_coef_optimizer)

        next_values = _values(self.targets, seen_next, next_actions).min(axis=0) - ent_coef * next_log_probs
        errors = _values(self.critics, seen, taken) - (rewards + (1 - dones) * discounts * next_values)
        losses["critic_loss"] = float(np.square(errors).sum()) / (2 * batch_size)
        for critic, error in zip(self.critics, errors.astype(np.float32), strict=True):
            critic.backward(error[None] / batch_size)
        _step(model.critic.optimizer)

        values = _values(self.critics, seen, actions)
        losses["actor_loss"] = float((ent_coef * log_probs - values.min(axis=0)).mean())
        lowest, slope = values.argmin(axis=0), 1 - actions**2
        grad = 2 * ent_coef * actions / (slope + _SQUASH_EPSILON)
        for index, critic in enumerate(self.critics):
            # Each sample's gradient passes only through the critic that values it lowest.
            samples = np.flatnonzero(lowest == index)
            grad[:, samples] -= critic.slopes(samples)[len(seen) :]
        grad *= slope / batch_size
        unclipped = (output[len(taken) :] >= LOG_STD_MIN) & (output[len(taken) :] <= LOG_STD_MAX)
        actor.backward(np.concatenate([grad, (grad * spread - ent_coef / batch_size) * unclipped]))
        for own, half in zip(self.heads, (slice(len(taken)), slice(len(taken), None)), strict=True):
            own.weight_grad[:], own.bias_grad[:] = head.weight_grad[half], head.bias_grad[half]
        _step(model.actor.optimizer)

        for weights, target in self.followed if update_targets else ():
            target.mul_(1 - model.tau).add_(weights, alpha=model.tau)
        return losses


def _squashed(output: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Actions, their log-probabilities, and the noise as scaled."""
    means, log_stds = output[: len(noise)], output[len(noise) :].clip(LOG_STD_MIN, LOG_STD_MAX)
    spread = np.exp(log_stds) * noise
    actions = np.tanh(means + spread)
    terms = (noise**2 + math.log(2 * math.pi)) / 2 + log_stds + np.log(1 - actions**2 + _SQUASH_EPSILON)
    return actions, -terms.sum(axis=0), spread


def _values(critics: list[Tower], observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    inputs = np.concatenate([observations, actions])
    return np.concatenate([critic.forward(inputs) for critic in critics])

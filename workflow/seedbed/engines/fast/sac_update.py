"""SAC's update for MLP policies on the CPU, without autograd. It draws the same noise as SB3's, in the same order.

Arrays have a column for each sample.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN, SACPolicy
from torch.optim.adam import adam

from seedbed.engines.fast.mlp import Layer, Mlp
from seedbed.engines.fast.networks import Addresses, linear_layers

_SQUASH_EPSILON = 1e-6
_ADAM_OPTIONS = ("lr", "eps", "weight_decay", "decoupled_weight_decay", "maximize", "amsgrad", "fused", "foreach")


def is_covered(model: Any) -> bool:
    """Whether `SacUpdate` can train this model."""
    return (
        model.device.type == "cpu"
        and type(model.policy) is SACPolicy
        and not model.use_sde
        and isinstance(model.observation_space, spaces.Box)
        and not is_image_space(model.observation_space)
        and type(model.actor.features_extractor) is FlattenExtractor
        and model.policy.activation_fn in (torch.nn.ReLU, torch.nn.Tanh)
    )


class _Transitions(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    dones: np.ndarray
    rewards: np.ndarray
    # Gamma, or each sample's own discount where returns span several steps.
    discounts: np.ndarray | float


class _PolicySample(NamedTuple):
    """Actions drawn from the squashed Gaussian, with what their gradient needs."""

    actions: np.ndarray
    log_probs: np.ndarray
    # The noise times the standard deviations.
    scaled_noise: np.ndarray
    # As the actor gave them, before clipping.
    raw_log_stds: np.ndarray


class SacUpdate:
    """Takes SAC's gradient steps on NumPy views of a model's weights and gradients."""

    def __init__(self, model: Any) -> None:
        self._policy = model.policy
        tanh = model.policy.activation_fn is torch.nn.Tanh
        self._mean_head = _learning_layer(model.actor.mu)
        self._log_std_head = _learning_layer(model.actor.log_std)
        # The two heads act as one layer: means above log standard deviations.
        self._head = Layer(*(np.concatenate(pair) for pair in zip(self._mean_head, self._log_std_head, strict=True)))
        hidden_layers = [_learning_layer(linear) for linear in linear_layers(model.actor.latent_pi)]
        self._actor = Mlp([*hidden_layers, self._head], tanh)
        self._critics = [
            Mlp([_learning_layer(linear) for linear in linear_layers(network)], tanh)
            for network in model.critic.q_networks
        ]
        self._target_critics = [
            Mlp([_fixed_layer(linear) for linear in linear_layers(network)], tanh)
            for network in model.critic_target.q_networks
        ]
        pairs = zip(model.critic.parameters(), model.critic_target.parameters(), strict=True)
        self._weights_and_targets = [(weight.detach(), target.detach()) for weight, target in pairs]
        parameters = list(self._policy.parameters())
        self._addresses = Addresses(parameters)
        self._parameters_and_grads = [(parameter, parameter.grad) for parameter in parameters]

    def is_view_of(self, policy: Any) -> bool:
        """Whether this still shares its weights and gradients with the policy."""
        return (
            policy is self._policy
            and self._addresses.are_unchanged()
            and all(parameter.grad is grad for parameter, grad in self._parameters_and_grads)
        )

    def step(self, model: Any, batch_size: int, update_targets: bool) -> dict[str, float]:
        """Takes one gradient step on a sample of the replay buffer. Gives what SB3 logs of it, by name."""
        batch = _sample_transitions(model, batch_size)
        action_dim = len(batch.actions)
        noise = torch.empty(batch_size, action_dim).normal_().numpy().T
        next_noise = torch.empty(batch_size, action_dim).normal_().numpy().T

        np.concatenate([self._mean_head.weight, self._log_std_head.weight], out=self._head.weight)
        np.concatenate([self._mean_head.bias, self._log_std_head.bias], out=self._head.bias)
        # The actor's backward pass is through its last forward pass, so the next observations go first.
        next_sample = _squashed_gaussian(self._actor.forward(batch.next_observations), next_noise)
        sample = _squashed_gaussian(self._actor.forward(batch.observations), noise)

        if model.ent_coef_optimizer is None:
            ent_coef = model.ent_coef_tensor.item()
            metrics = {"ent_coef": ent_coef}
        else:
            ent_coef = math.exp(model.log_ent_coef.item())
            metrics = {"ent_coef": ent_coef, "ent_coef_loss": _update_ent_coef(model, sample)}
        metrics["critic_loss"] = self._update_critics(model, batch, next_sample, ent_coef)
        metrics["actor_loss"] = self._update_actor(model, batch.observations, sample, ent_coef)
        if update_targets:
            for weight, target in self._weights_and_targets:
                target.mul_(1 - model.tau).add_(weight, alpha=model.tau)
        return metrics

    def _update_critics(self, model: Any, batch: _Transitions, next_sample: _PolicySample, ent_coef: float) -> float:
        """Takes the critics' step, and gives their loss."""
        batch_size = batch.observations.shape[1]
        next_q_values = _q_values(self._target_critics, batch.next_observations, next_sample.actions).min(axis=0)
        next_values = next_q_values - ent_coef * next_sample.log_probs
        targets = batch.rewards + (1 - batch.dones) * batch.discounts * next_values
        errors = _q_values(self._critics, batch.observations, batch.actions) - targets
        for critic, critic_errors in zip(self._critics, errors.astype(np.float32), strict=True):
            critic.backward(critic_errors[None] / batch_size)
        _adam_step(model.critic.optimizer)
        return float(np.square(errors).sum()) / (2 * batch_size)

    def _update_actor(self, model: Any, observations: np.ndarray, sample: _PolicySample, ent_coef: float) -> float:
        """Takes the actor's step, and gives its loss."""
        observation_dim, batch_size = observations.shape
        q_values = _q_values(self._critics, observations, sample.actions)
        tanh_slope = 1 - sample.actions**2
        action_grad = 2 * ent_coef * sample.actions / (tanh_slope + _SQUASH_EPSILON)
        # Each sample's gradient passes only through the critic that values it lowest.
        lowest_critic = q_values.argmin(axis=0)
        for index, critic in enumerate(self._critics):
            columns = np.flatnonzero(lowest_critic == index)
            action_grad[:, columns] -= critic.input_grad(columns)[observation_dim:]
        mean_grad = action_grad
        mean_grad *= tanh_slope / batch_size
        unclipped = (sample.raw_log_stds >= LOG_STD_MIN) & (sample.raw_log_stds <= LOG_STD_MAX)
        log_std_grad = (mean_grad * sample.scaled_noise - ent_coef / batch_size) * unclipped
        self._actor.backward(np.concatenate([mean_grad, log_std_grad]))

        action_dim = len(sample.actions)
        self._mean_head.weight_grad[:] = self._head.weight_grad[:action_dim]
        self._mean_head.bias_grad[:] = self._head.bias_grad[:action_dim]
        self._log_std_head.weight_grad[:] = self._head.weight_grad[action_dim:]
        self._log_std_head.bias_grad[:] = self._head.bias_grad[action_dim:]
        _adam_step(model.actor.optimizer)
        return float((ent_coef * sample.log_probs - q_values.min(axis=0)).mean())


def _update_ent_coef(model: Any, sample: _PolicySample) -> float:
    """Takes the entropy coefficient's step, and gives its loss."""
    entropy_shortfall = float(sample.log_probs.mean()) + model.target_entropy
    loss = -model.log_ent_coef.item() * entropy_shortfall
    model.log_ent_coef.grad = torch.tensor([-entropy_shortfall])
    _adam_step(model.ent_coef_optimizer)
    return loss


def _sample_transitions(model: Any, batch_size: int) -> _Transitions:
    def columns(tensor: torch.Tensor) -> np.ndarray:
        return tensor.float().numpy().reshape(batch_size, -1).T

    drawn = model.replay_buffer.sample(batch_size, env=model.get_vec_normalize_env())
    return _Transitions(
        observations=columns(drawn.observations),
        actions=columns(drawn.actions),
        next_observations=columns(drawn.next_observations),
        dones=columns(drawn.dones),
        rewards=columns(drawn.rewards),
        discounts=model.gamma if drawn.discounts is None else drawn.discounts.numpy().T,
    )


def _squashed_gaussian(actor_output: np.ndarray, noise: np.ndarray) -> _PolicySample:
    action_dim = len(noise)
    means = actor_output[:action_dim]
    raw_log_stds = actor_output[action_dim:]
    log_stds = raw_log_stds.clip(LOG_STD_MIN, LOG_STD_MAX)
    scaled_noise = np.exp(log_stds) * noise
    actions = np.tanh(means + scaled_noise)
    gaussian_terms = (noise**2 + math.log(2 * math.pi)) / 2 + log_stds
    squashing_terms = np.log(1 - actions**2 + _SQUASH_EPSILON)
    log_probs = -(gaussian_terms + squashing_terms).sum(axis=0)
    return _PolicySample(actions, log_probs, scaled_noise, raw_log_stds)


def _q_values(critics: list[Mlp], observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """A row for each critic."""
    inputs = np.concatenate([observations, actions])
    return np.concatenate([critic.forward(inputs) for critic in critics])


def _fixed_layer(linear: Any) -> Layer:
    """Views of a torch layer's weights."""
    return Layer(linear.weight.detach().numpy(), linear.bias.detach().numpy())


def _learning_layer(linear: Any) -> Layer:
    """Views of a torch layer's weights and gradients, so that torch's optimiser can take the step."""
    for parameter in (linear.weight, linear.bias):
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
    return _fixed_layer(linear)._replace(weight_grad=linear.weight.grad.numpy(), bias_grad=linear.bias.grad.numpy())


def _adam_step(optimizer: Any) -> None:
    """Does `optimizer.step()` without its hooks and checks, which cost more than the fused step itself."""
    [group] = optimizer.param_groups
    parameters = group["params"]
    states = [optimizer.state[parameter] for parameter in parameters]
    # Only the optimiser's own step creates the state, at first, and keeps AMSGrad's maxima.
    if not all(states) or group["amsgrad"]:
        optimizer.step()
        return
    beta1, beta2 = group["betas"]
    with torch.no_grad():
        adam(
            params=parameters,
            grads=[parameter.grad for parameter in parameters],
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            beta1=beta1,
            beta2=beta2,
            **{name: group[name] for name in _ADAM_OPTIONS},
        )

"""Which models the fast engine's kernels can train. It takes SB3's own models too, and compiles nothing."""

from collections.abc import Iterator
from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.distributions import BernoulliDistribution
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor
from torch import nn

from seedbed.engines.fast.optimizer_state import STATE_CLASSES

_OPTIMIZERS = {*STATE_CLASSES, *STATE_CLASSES.values()}
_UNCOVERED_OPTIMIZER_OPTIONS = ("amsgrad", "momentum", "centered", "maximize")
_ROLLOUT_BUFFERS = (RolloutBuffer, DictRolloutBuffer, MaskableRolloutBuffer, MaskableDictRolloutBuffer)
_ACTOR_CRITIC_PARTS = ("features_extractor", "mlp_extractor", "action_net", "value_net")
_LAYERS = (nn.Linear, nn.Flatten, nn.Tanh, nn.ReLU, nn.Hardtanh, nn.Sequential)


def uncovered_setting(model: Any) -> str | None:
    """Names a setting of the model that the kernels do not cover, if it has one."""
    return next(_uncovered_settings(model), None)


def hook_tables(modules: list[nn.Module], optimizers: list[torch.optim.Optimizer]) -> list[dict[Any, Any]]:
    """Torch's tables of the hooks that run as these work."""
    tables: list[dict[Any, Any]] = []
    for module in modules:
        tables += [module._forward_pre_hooks, module._forward_hooks, module._backward_pre_hooks, module._backward_hooks]
    for optimizer in optimizers:
        tables += [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]
    return tables


def _uncovered_settings(model: Any) -> Iterator[str]:
    policy = model.policy
    if model.device.type != "cpu":
        yield "a GPU"
    yield from _uncovered_observations(model.observation_space)
    if type(policy) not in model.policy_aliases.values():
        yield f"the policy {type(policy).__name__}"
    if policy.activation_fn not in (nn.Tanh, nn.ReLU):
        yield "activations other than Tanh and ReLU"

    optimizers: list[Any] = [module.optimizer for module in policy.modules() if hasattr(module, "optimizer")]
    is_on_policy = isinstance(model, OnPolicyAlgorithm)
    # These cannot fall back on SB3, so what a callback has added to the policy for its own use does not count.
    parts = [getattr(policy, name) for name in _ACTOR_CRITIC_PARTS] if is_on_policy else [policy]
    modules = [module for part in parts for module in part.modules()]
    for module in modules:
        if isinstance(module, BaseFeaturesExtractor) and type(module) not in (FlattenExtractor, CombinedExtractor):
            yield "a features extractor"
        if not module._modules and type(module) not in _LAYERS:
            yield f"the layer {type(module).__name__}"
    if any(parameter.dtype != torch.float32 for part in parts for parameter in part.parameters()):
        yield "weights that are not float32"
    if getattr(model, "ent_coef_optimizer", None) is not None:
        optimizers.append(model.ent_coef_optimizer)
    for optimizer in optimizers:
        yield from _uncovered_optimizer(optimizer)

    if not is_on_policy:
        if any(hook_tables(modules, optimizers)):
            yield "hooks on modules or optimisers"
        return
    if isinstance(policy.action_dist, BernoulliDistribution):
        yield "MultiBinary actions"
    if type(model.rollout_buffer) not in _ROLLOUT_BUFFERS:
        yield "a custom rollout buffer"


def _uncovered_observations(space: spaces.Space[Any]) -> Iterator[str]:
    for part in space.spaces.values() if isinstance(space, spaces.Dict) else [space]:
        if is_image_space(part):
            yield "images"
        if not isinstance(part, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            yield f"{type(part).__name__} observations"


def _uncovered_optimizer(optimizer: torch.optim.Optimizer) -> Iterator[str]:
    if type(optimizer) not in _OPTIMIZERS:
        yield f"the optimiser {type(optimizer).__name__}"
    for option in _UNCOVERED_OPTIMIZER_OPTIONS:
        if any(group.get(option) for group in optimizer.param_groups):
            yield f"the optimiser's {option}"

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
from torch import Tensor, nn
from torch.nn.modules import module as all_modules
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from seedbed.errors import UserError
from seedbed.runners.sb3.fast.optimizer_state import STATE_CLASSES
from seedbed.runners.sb3.model.blueprint import Blueprint, blueprint, first_change, replaced_methods
from seedbed.runners.sb3.model.state_critic import STATE_CRITIC_POLICIES

_OPTIMIZERS = {*STATE_CLASSES, *STATE_CLASSES.values()}
_UNCOVERED_OPTIMIZER_OPTIONS = ("amsgrad", "momentum", "centered", "maximize")
_ROLLOUT_BUFFERS = (RolloutBuffer, DictRolloutBuffer, MaskableRolloutBuffer, MaskableDictRolloutBuffer)


def uncovered_setting(model: Any) -> str | None:
    """Names a setting of the model that the kernels do not cover, if it has one."""
    return next(_uncovered_settings(model), None)


def has_covered_policy(model: Any) -> bool:
    """Whether the policy's class is one whose code the kernels follow."""
    return model.policy_class in (*model.policy_aliases.values(), *STATE_CRITIC_POLICIES)


def require_gain(model: Any) -> None:
    """Refuses a new on-policy model that the kernels do not cover. An off-policy one still gains by fused Adam."""
    if isinstance(model, OnPolicyAlgorithm) and (uncovered := uncovered_setting(model)):
        raise UserError(f"engine: fast does not cover {uncovered}. Use `engine: sb3` for this agent.")


def networks_blueprint(model: Any) -> Blueprint:
    """Of the policy and the model's other names for its parts. Optimisers may be replaced, so it leaves those out."""
    described = blueprint({name: part for name, part in vars(model).items() if isinstance(part, nn.Module)})
    return {place: entry for place, entry in described.items() if place[-1] != "optimizer"}


def hook_tables(modules: list[nn.Module], optimizers: list[torch.optim.Optimizer]) -> list[dict[Any, Any]]:
    """Torch's tables of the hooks that run as these work."""
    tables: list[dict[Any, Any]] = [_global_optimizer_pre_hooks, _global_optimizer_post_hooks]
    tables += [all_modules._global_forward_pre_hooks, all_modules._global_forward_hooks]
    tables += [all_modules._global_backward_pre_hooks, all_modules._global_backward_hooks]
    for module in modules:
        tables += [module._forward_pre_hooks, module._forward_hooks, module._backward_pre_hooks, module._backward_hooks]
    for optimizer in optimizers:
        tables += [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]
    return tables


def has_gradient_hooks(tensors: list[Tensor]) -> bool:
    return any(tensor._backward_hooks or tensor._post_accumulate_grad_hooks for tensor in tensors)


def _uncovered_settings(model: Any) -> Iterator[str]:
    policy = model.policy
    if model.device.type != "cpu":
        yield "a GPU"
    yield from _uncovered_observations(model.observation_space)
    if not has_covered_policy(model):
        yield f"the policy {type(policy).__name__}"
    if policy.activation_fn not in (nn.Tanh, nn.ReLU):
        yield "activations other than Tanh and ReLU"

    modules = list(policy.modules())
    for module in modules:
        if isinstance(module, BaseFeaturesExtractor) and type(module) not in (FlattenExtractor, CombinedExtractor):
            yield "a features extractor"
    if any(parameter.dtype != torch.float32 for parameter in policy.parameters()):
        yield "weights that are not float32"
    optimizers: list[Any] = [module.optimizer for module in modules if hasattr(module, "optimizer")]
    if getattr(model, "ent_coef_optimizer", None) is not None:
        optimizers.append(model.ent_coef_optimizer)
    for optimizer in optimizers:
        yield from _uncovered_optimizer(optimizer)
    optimized = [tensor for each in optimizers for group in each.param_groups for tensor in group["params"]]
    if any(hook_tables(modules, optimizers)) or has_gradient_hooks([*policy.parameters(), *optimized]):
        yield "hooks"
    if hasattr(model, "max_grad_norm") and not set(_learning_parameters(policy)) <= set(optimized):
        # Nothing zeroes their gradients, which pile up in the norm that SB3 clips.
        yield "parameters that are neither frozen nor in the optimiser"

    if isinstance(model, OnPolicyAlgorithm):
        if isinstance(policy.action_dist, BernoulliDistribution):
            yield "MultiBinary actions"
        if type(model.rollout_buffer) not in _ROLLOUT_BUFFERS or replaced_methods(model.rollout_buffer):
            yield "a custom rollout buffer"
    # The kernels compute the networks that SB3 builds, and no others. Only a fast model has this record.
    if (as_built := getattr(model, "as_built", None)) and (part := first_change(as_built, networks_blueprint(model))):
        yield f"the change to {part}"


def _learning_parameters(policy: Any) -> Iterator[Tensor]:
    return (each for name, each in policy.named_parameters() if each.requires_grad and "_target." not in name)


def _uncovered_observations(space: spaces.Space[Any]) -> Iterator[str]:
    for part in space.spaces.values() if isinstance(space, spaces.Dict) else [space]:
        if is_image_space(part):
            yield "images"
        if not isinstance(part, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            yield f"{type(part).__name__} observations"


def _uncovered_optimizer(optimizer: torch.optim.Optimizer) -> Iterator[str]:
    if type(optimizer) not in _OPTIMIZERS:
        yield f"the optimiser {type(optimizer).__name__}"
    for method in replaced_methods(optimizer):
        yield f"an optimiser whose {method} was replaced"
    for option in _UNCOVERED_OPTIMIZER_OPTIONS:
        if any(group.get(option) for group in optimizer.param_groups):
            yield f"the optimiser's {option}"

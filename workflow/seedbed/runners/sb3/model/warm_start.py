"""`init_from`: makes a new model act as a saved one did, or refuses. The wrappers' statistics are in `envs/`."""

import json
import zipfile
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecNormalize
from torch.utils.hooks import RemovableHandle

from seedbed.config.normalising import OBSERVATION_ARGUMENTS, normalisation_mismatch
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.normalising import copy_statistics
from seedbed.runners.sb3.evaluation.players import are_alike
from seedbed.runners.sb3.files import normalisation_file
from seedbed.runners.sb3.model.saving import trace_policy
from seedbed.runners.sb3.randomness import own_generators

_LONGEST_CAUSE = 300
_TRIAL_OBSERVATIONS = 8
# Of `policy_kwargs`, those that bear on training alone.
_OF_TRAINING = ("optimizer_class", "optimizer_kwargs", "ortho_init", "log_std_init")


class InheritedChanges(NamedTuple):
    """What a policy was like as it was taken whole from a model whose callbacks had changed it."""

    path: Path
    calls: list[str]
    # Each module's tables of hooks, with a copy of what they held.
    hooks: list[tuple[dict[int, Any], dict[int, Any]]]


def start_from(model: Any, path: Path, statistics: VecNormalize | None) -> InheritedChanges | None:
    """Takes a saved model's policy and its normalisation `statistics`. The optimiser and any buffer start empty."""
    try:
        _, parameters, variables = load_from_zip_file(path, device=model.device, load_data=False)
        weights = parameters["policy"]
    except (ValueError, KeyError, RuntimeError) as error:
        raise _misfit(path, error) from None
    if variables and "log_ent_coef" in variables and getattr(model, "log_ent_coef", None) is not None:
        model.log_ent_coef.data.copy_(variables["log_ent_coef"].data)
    _take_normalisation(model, path, statistics)

    policy_class, arguments = _saved_settings(path)
    with own_generators(0):
        if getattr(policy_class, "__name__", None) != "saved_policy":  # See `pickled_policy.py`.
            _load_weights(model.policy, weights, path)
            if policy_class is not None:
                _require_same_network(model, policy_class, arguments, path)
            return None
        changed = policy_class().to(model.device)
        if type(changed) is not type(model.policy):
            raise UserError(
                f"init_from: {path} holds a {type(changed).__name__} that a callback has changed, which cannot stand "
                f"in for a {type(model.policy).__name__}. Give this agent that model's `algo` and `policy`."
            )
        _require_same_network(model, type(changed), arguments, path)
        return _take_whole(model, changed, path)


def require_statistics(path: Path) -> None:
    """Refuses a model that was trained under a VecNormalize which does not lie beside it."""
    data = _stored_data(path)
    # Off-policy algorithms keep original observations with or without a VecNormalize.
    was_normalised = data.get("_last_original_obs") is not None and "learning_starts" not in data
    if was_normalised and not normalisation_file(path).exists():
        raise UserError(
            f"{path} was trained under VecNormalize, and would act otherwise without it. Put what "
            f"`VecNormalize.save` wrote in {normalisation_file(path)}."
        )


def deduplicate_changes(model: Any, taken: InheritedChanges) -> None:
    """Call it once the callbacks have started. They may be those that made the changes, and none may count twice."""
    for table, inherited in taken.hooks:
        added = {_hook_name(hook) for key, hook in table.items() if key not in inherited}
        for key, hook in inherited.items():
            if _hook_name(hook) in added:
                table.pop(key, None)
    if trace_policy(model.policy, _trial_observations(model)).calls != taken.calls:
        raise UserError(
            f"callbacks: the policy of {taken.path} comes with the changes that its callbacks made, and this agent's "
            "change its layers again as they start. Remove that callback from this agent."
        )


def _misfit(path: Path, error: Exception | str) -> UserError:
    cause = " ".join(str(error).split())[:_LONGEST_CAUSE]
    return UserError(f"{path} does not fit this agent's networks and spaces: {cause}")


def _load_weights(policy: Any, weights: Any, path: Path) -> None:
    try:
        policy.load_state_dict(weights)
    except RuntimeError as error:
        raise _misfit(path, error) from None


def _take_normalisation(model: Any, path: Path, statistics: VecNormalize | None) -> None:
    normalizer = model.get_vec_normalize_env()
    # With `norm_obs: false`, the user has said that only rewards were normalised.
    if normalizer is None or normalizer.norm_obs:
        require_statistics(path)
    if reason := normalisation_mismatch(_arguments_of(statistics), _arguments_of(normalizer)):
        if statistics is None:
            reason += f" If it was trained under VecNormalize, put that in {normalisation_file(path)} instead."
        raise UserError(f"init_from: {path} {reason}")
    if statistics is not None and normalizer is not None:
        copy_statistics(statistics, normalizer)


def _arguments_of(normalizer: VecNormalize | None) -> dict[str, Any] | None:
    if normalizer is None:
        return None
    return {name: vars(normalizer).get(name) for name in OBSERVATION_ARGUMENTS}


def _stored_data(path: Path) -> dict[str, Any]:
    """The attributes in an SB3 zip, with those that are pickled still as text."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("data")) if "data" in archive.namelist() else {}


def _saved_settings(path: Path) -> tuple[Any, dict[str, Any]]:
    """The saved policy's class and arguments. The class is None where they do not load here, unlike its weights."""
    stored = _stored_data(path)
    # The spaces and schedules of an older SB3's model may need modules that are not installed.
    skipped = dict.fromkeys(stored.keys() - {"policy_class", "policy_kwargs"})
    try:
        data: Any = load_from_zip_file(path, device="cpu", custom_objects=skipped)[0]
        policy_class, arguments = data["policy_class"], dict(data["policy_kwargs"])
    except (ImportError, KeyError, TypeError):
        return None, {}
    if stored.get("use_sde"):
        arguments["use_sde"] = True
    return policy_class, arguments


def _require_same_network(model: Any, policy_class: Any, arguments: dict[str, Any], path: Path) -> None:
    """Refuses an agent whose policy computes otherwise, with the same weights, than one of the saved settings."""
    own = model.policy
    try:
        saved = policy_class(model.observation_space, model.action_space, ConstantSchedule(0.0), **arguments)
    except (TypeError, AssertionError):  # Arguments of an older SB3.
        return
    observations = _trial_observations(model)
    try:
        saved.to(model.device).load_state_dict(own.state_dict())
        # The last output is the action, which is often the same by chance. The one before it decides it.
        expected, found = (trace_policy(policy, observations).outputs[-2:] for policy in (saved, own))
        torch.testing.assert_close(found, expected, equal_nan=True)
    except (RuntimeError, AssertionError):
        fixes = list(_differing_settings(arguments, model.policy_kwargs))
        if type(own) is not policy_class:
            fixes.append(f"`policy: {_as_in_config(policy_class)}`")
        raise UserError(
            f"init_from: {path} has another network than this agent, so its weights would act otherwise here. "
            f"Set {' and '.join(fixes) or 'its `params.use_sde`'}, as it was trained."
        ) from None


def _differing_settings(saved: dict[str, Any], own: dict[str, Any]) -> Iterator[str]:
    for key in sorted((saved.keys() | own.keys()) - {*_OF_TRAINING, "use_sde"}):
        if saved.get(key) != own.get(key):
            yield f"`params.policy_kwargs.{key}: {_as_in_config(saved.get(key))}`"


def _as_in_config(value: Any) -> str:
    if isinstance(value, type):
        module = "torch.nn" if value.__module__.startswith("torch.nn.") else value.__module__
        return f"{module}.{value.__name__}"
    return json.dumps(value, default=str)


def _trial_observations(model: Any) -> Any:
    space = deepcopy(model.observation_space)
    space.seed(0)
    if isinstance(space, spaces.Dict):
        return {key: _moderate_samples(part) for key, part in space.items()}
    return _moderate_samples(space)


def _moderate_samples(space: spaces.Space[Any]) -> np.ndarray:
    """Many spaces have limits at which any network would overflow."""
    samples = np.array([space.sample() for _ in range(_TRIAL_OBSERVATIONS)])
    if samples.dtype.kind == "f":
        return np.fmod(samples, 3)
    return samples


def _take_whole(model: Any, changed: Any, path: Path) -> InheritedChanges:
    """Puts the changed policy in the place of the model's own, with the model's spaces and its empty optimisers."""
    pairs = [(changed.observation_space, model.observation_space), (changed.action_space, model.action_space)]
    for saved_space, space in pairs:
        if not are_alike(saved_space, space):
            raise _misfit(path, f"it has {saved_space}, and this agent {space}")
    own_modules = dict(model.policy.named_modules())
    changed.requires_grad_(True).zero_grad()
    for name, module in changed.named_modules():
        if name in own_modules:
            _inherit_place(module, own_modules[name], model)
    model.policy = changed
    if hasattr(model, "_create_aliases"):
        model._create_aliases()

    tables = [table for module in changed.modules() for name, table in vars(module).items() if name.endswith("_hooks")]
    # Torch numbers hooks through the process, and a new one must not take the number of one of these.
    RemovableHandle.next_id = max([RemovableHandle.next_id, *(key + 1 for table in tables for key in table)])
    calls = trace_policy(changed, _trial_observations(model)).calls
    return InheritedChanges(path, calls, [(table, dict(table)) for table in tables])


@torch.no_grad()
def _inherit_place(module: Any, own: Any, model: Any) -> None:
    """Gives a module of the changed policy what the model and its own module of that name have set up."""
    if isinstance(module, BaseModel):
        module.observation_space, module.action_space = model.observation_space, model.action_space
    for name, tensor in own.named_parameters(recurse=False):
        if module._parameters.get(name) is not None:
            module._parameters[name].requires_grad_(tensor.requires_grad)
    # The model holds the running statistics of batch normalisation, to copy them to its targets.
    for name, tensor in own.named_buffers(recurse=False):
        if module._buffers.get(name) is not None and module._buffers[name].shape == tensor.shape:
            module._buffers[name] = tensor.copy_(module._buffers[name])
    if optimizer := vars(own).get("optimizer"):
        optimized = {tensor for group in optimizer.param_groups for tensor in group["params"]}
        left_out = {name for name, tensor in own.named_parameters() if tensor not in optimized}
        tensors = [tensor for name, tensor in module.named_parameters() if name not in left_out]
        optimizer.param_groups[:] = [optimizer.param_groups[0] | {"params": tensors}]
        module.optimizer = optimizer


def _hook_name(hook: Any) -> str:
    return getattr(hook, "__qualname__", type(hook).__qualname__)

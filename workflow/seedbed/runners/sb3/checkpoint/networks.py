"""Saves a model's torch modules and optimisers as `state_dict`s, to be loaded into those that a resumed run builds.

Each is named by its path from the model, such as `model.policy.actor.optimizer`. One that the user's code added or
reshaped during training has no counterpart in a fresh model. It is left out here, and pickled whole by what holds it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from seedbed.runners.sb3.checkpoint.pickling import has_custom_pickling
from seedbed.runners.sb3.checkpoint.stateful_objects import Attributes, attributes_of

_MODULE_REBUILT = {"_parameters", "_buffers", "_modules", "_flat_weight_refs", "_compiled_call_impl"}


@dataclass(frozen=True)
class SavedWeights:
    """The numbers in a model's torch objects, by name. A file has these fields as a plain dict."""

    state_dicts: dict[str, dict[str, Any]]
    # Tensors in no module's `state_dict`, such as SAC's entropy coefficient and buffers that are not persistent.
    tensors: dict[str, Tensor]
    requires_grad: dict[str, bool]
    # Gradients outlive an update where they are accumulated, or where no optimiser zeroes them.
    gradients: dict[str, Tensor | None]


class _ObjectForm(NamedTuple):
    """What two torch objects must have in common for the state of one to load into the other."""

    kind: type
    # Tells which objects are shared, as a features extractor may be.
    first_name: str
    # A tensor's shape, type and place, or the names of an optimiser's parameters.
    details: Any


class Networks:
    """A model's torch objects as they are now."""

    def __init__(self, model: Any) -> None:
        # For each attribute of the model that is a module or a trained tensor: that, and all within it.
        self.trees: dict[str, dict[str, Any]] = {}
        self.optimizers = _optimizers_of("model", model)
        for attribute, value in vars(model).items():
            name = f"model.{attribute}"
            if isinstance(value, Module):
                self.trees[name] = dict(_within(name, value))
            elif isinstance(value, Tensor) and value.requires_grad and value.is_leaf:
                self.trees[name] = {name: value}
        for name, module in self._modules_and_tensors().items():
            if isinstance(module, Module):
                self.optimizers |= _optimizers_of(name, module)

        self.first_names = _first_names(self.by_name())
        self.forms = {root: self._forms(tree) for root, tree in self.trees.items()}
        self.forms |= {name: self._forms({name: optimizer}) for name, optimizer in self.optimizers.items()}

    def by_name(self) -> dict[str, Any]:
        """Each module, tensor and optimiser, under each of its names."""
        return self._modules_and_tensors() | self.optimizers

    def referable(self) -> dict[str, Any]:
        """Those, and the optimisers' groups, which a callback may hold to set the learning rate."""
        found = self.by_name()
        for name, optimizer in self.optimizers.items():
            found[f"{name}.param_groups"] = optimizer.param_groups
            found |= {f"{name}.param_groups.{index}": group for index, group in enumerate(optimizer.param_groups)}
        return found

    def keep_only_what_fits(self, fresh: "Networks") -> None:
        """Forgets the objects whose state would not load into the fresh model's."""
        self.trees = {
            root: tree
            for root, tree in self.trees.items()
            # The order counts too, since a gradient's norm is summed in it.
            if list(self.forms[root].items()) == list(fresh.forms.get(root, {}).items())
            and not any(map(has_custom_pickling, tree.values()))
        }
        kept = {id(each) for each in self._modules_and_tensors().values()}
        self.optimizers = {
            name: optimizer
            for name, optimizer in self.optimizers.items()
            if self.forms[name] == fresh.forms.get(name) and _survives_state_dict(optimizer, kept)
        }

    def weights(self) -> SavedWeights:
        """The state of each object, once, however many names it has."""
        state_dicts: dict[str, dict[str, Any]] = {}
        covered: set[int] = set()
        for name, each in self._distinct().items():
            if isinstance(each, Optimizer):
                state_dicts[name] = each.state_dict()
            elif isinstance(each, Module) and name in self.trees:
                state_dicts[name] = each.state_dict()
                in_state_dict = {f"{name}.{key}" for key in state_dicts[name]}
                covered.update(id(part) for path, part in self.trees[name].items() if path in in_state_dict)
        tensors = {name: each for name, each in self._distinct().items() if isinstance(each, Tensor)}
        return SavedWeights(
            state_dicts=state_dicts,
            tensors={name: tensor.detach() for name, tensor in tensors.items() if id(tensor) not in covered},
            requires_grad={name: tensor.requires_grad for name, tensor in tensors.items()},
            gradients={name: tensor.grad for name, tensor in tensors.items()},
        )

    def load_weights(self, saved: SavedWeights) -> None:
        """Loads the state in place. Raises KeyError or ValueError if it does not fit."""
        objects = self.by_name()
        try:
            for name, state_dict in saved.state_dicts.items():
                objects[name].load_state_dict(state_dict)
            for name, tensor in saved.tensors.items():
                objects[name].detach().copy_(tensor)
            for name, gradient in saved.gradients.items():
                objects[name].grad = gradient
        except RuntimeError as error:
            raise ValueError(" ".join(str(error).split())) from None
        for name, requires_grad in saved.requires_grad.items():
            objects[name].requires_grad_(requires_grad)

    def attributes(self) -> dict[str, Attributes]:
        """What a `state_dict` leaves out, such as a module's train or eval mode, its hooks and gSDE's noise."""
        found = {}
        for name, each in self._distinct().items():
            if isinstance(each, Optimizer):
                found[name] = {"defaults": each.defaults}
            elif vars(each):
                found[name] = attributes_of(each, without=_MODULE_REBUILT)
        return found

    def _modules_and_tensors(self) -> dict[str, Any]:
        return {name: each for tree in self.trees.values() for name, each in tree.items()}

    def _distinct(self) -> dict[str, Any]:
        objects = self.by_name()
        return {name: objects[name] for name in _first_names(objects).values()}

    def _forms(self, objects: dict[str, Any]) -> dict[str, _ObjectForm]:
        return {
            name: _ObjectForm(type(each), self.first_names[id(each)], self._details(each))
            for name, each in objects.items()
        }

    def _details(self, each: Any) -> Any:
        if isinstance(each, Optimizer):
            return [[self.first_names.get(id(tensor)) for tensor in group["params"]] for group in each.param_groups]
        if isinstance(each, Tensor) and not torch.nn.parameter.is_lazy(each):
            return each.shape, each.dtype, each.device, each.is_leaf
        return None


def _first_names(objects: dict[str, Any]) -> dict[int, str]:
    """The first name of each object, by its id."""
    names: dict[int, str] = {}
    for name, each in objects.items():
        names.setdefault(id(each), name)
    return names


def _within(name: str, module: Module) -> Iterator[tuple[str, Any]]:
    yield from module.named_modules(prefix=name, remove_duplicate=False)
    yield from module.named_parameters(prefix=name, remove_duplicate=False)
    yield from module.named_buffers(prefix=name, remove_duplicate=False)


def _optimizers_of(name: str, holder: Any) -> dict[str, Optimizer]:
    return {f"{name}.{key}": value for key, value in vars(holder).items() if isinstance(value, Optimizer)}


def _survives_state_dict(optimizer: Optimizer, kept: set[int]) -> bool:
    """Whether `load_state_dict` gives the optimiser back as it is. `kept` has the ids of the tensors with names."""
    if has_custom_pickling(optimizer):
        return False
    if any(id(parameter) not in kept for group in optimizer.param_groups for parameter in group["params"]):
        return False
    # Torch casts every tensor but the step to its parameter's type, and garbles text and arrays.
    for parameter, state in optimizer.state.items():
        for key, value in state.items():
            has_parameters_type = isinstance(value, Tensor) and value.dtype == parameter.dtype
            if not (key == "step" or has_parameters_type or isinstance(value, int | float | None)):
                return False
    return True

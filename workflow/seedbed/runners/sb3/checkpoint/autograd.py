"""What neither a `state_dict` nor torch's pickles hold: the hooks of tensors and optimisers, and gradients."""

from collections.abc import Iterable
from typing import Any, TypedDict

from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from seedbed.runners.sb3.checkpoint.pickling import LiveObjects
from seedbed.runners.sb3.model.blueprint import replaced_methods

_TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
_OPTIMIZER_HOOKS = ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks")


class AutogradState(TypedDict):
    """It goes into the pickle that holds its objects or their names, so it refers to the restored ones."""

    # A tensor or an optimiser, the name of an attribute, and its value.
    attributes: list[tuple[Any, str, Any]]
    # Torch numbers hooks through the process. A new hook with a restored one's number would take its place.
    next_hook_id: int


def autograd_state(objects: Iterable[Any], named: Iterable[Any], live: LiveObjects, lost: list[str]) -> AutogradState:
    """Of the tensors and optimisers among `objects`. It adds a sentence to `lost` for what cannot be saved.

    :param named: the objects that the checkpoint holds by name, which have their gradients with their weights.
    """
    named_ids = set(map(id, named))
    attributes = []
    for each in {id(each): each for each in objects}.values():
        names: list[str] = []
        if isinstance(each, Optimizer):
            names += [*_OPTIMIZER_HOOKS, *replaced_methods(each)]
        elif isinstance(each, Tensor) and each.is_leaf:
            names += _TENSOR_HOOKS if id(each) in named_ids else [*_TENSOR_HOOKS, "grad"]
        for name in names:
            if (value := getattr(each, name, None)) is None:
                continue
            if live.can_pickle([each, value]):
                attributes.append((each, name, value))
            else:
                lost.append(f"{type(each).__name__}.{name} cannot be pickled, so it started afresh")
    return AutogradState(attributes=attributes, next_hook_id=RemovableHandle.next_id)


def restore_autograd(state: AutogradState) -> None:
    for holder, name, value in state["attributes"]:
        setattr(holder, name, value)
    RemovableHandle.next_id = max(RemovableHandle.next_id, state["next_hook_id"])

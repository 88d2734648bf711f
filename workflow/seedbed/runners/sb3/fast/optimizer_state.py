"""Torch's optimisers as holders of state, for kernels that take the steps."""

import inspect

import torch


class _WithoutCompiler(torch.optim.Optimizer):
    """Skips the guards that import torch's compiler, which takes 1.5 s and 70 MB. Only torch's own step needs it."""

    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Optimizer.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Optimizer.load_state_dict)


class AdamState(_WithoutCompiler, torch.optim.Adam):
    """Checkpoints pickle it by this name."""


class AdamwState(_WithoutCompiler, torch.optim.AdamW):
    """Checkpoints pickle it by this name."""


class RmspropState(_WithoutCompiler, torch.optim.RMSprop):
    """Checkpoints pickle it by this name."""


STATE_CLASSES: dict[type, type] = {
    torch.optim.Adam: AdamState,
    torch.optim.AdamW: AdamwState,
    torch.optim.RMSprop: RmspropState,
}

"""Builds the user's callbacks, and knows what SB3's own need in a resume."""

import re
from collections.abc import Iterable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, ProgressBarCallback

from seedbed.config.spec import split_call
from seedbed.errors import UserError
from seedbed.names import folder_name
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.run import RunOptions
from seedbed.usercode.importing import instantiate

_PLACEHOLDER = re.compile(r"\{(seed|env|agent)\}")


def build_callbacks(spec: Sb3Spec, options: RunOptions) -> list[BaseCallback]:
    """The callbacks that a run trains with, whose state checkpoints hold."""
    names = {"seed": str(spec.seed), "env": folder_name(options.env), "agent": folder_name(options.agent)}
    callbacks = []
    for call in spec.callbacks:
        path, arguments = split_call(call)
        callback = instantiate({path: _filled(arguments, names)})
        if not isinstance(callback, BaseCallback):
            raise UserError(f"callbacks: {path} must be a subclass of SB3's BaseCallback.")
        callbacks.append(callback)
    return callbacks


def _filled(value: Any, names: dict[str, str]) -> Any:
    """A copy of plain data with the placeholders in its texts filled. Other braces stay text."""
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda found: names[found[1]], value)
    if isinstance(value, list):
        return [_filled(item, names) for item in value]
    if isinstance(value, dict):
        return {key: _filled(item, names) for key, item in value.items()}
    return value


def rebuilt_attributes(callback: BaseCallback) -> set[str]:
    """The attributes that a checkpoint leaves out, since each process makes them as the callback starts."""
    rebuilt = {"locals", "globals"}
    if isinstance(callback, ProgressBarCallback):
        rebuilt.add("pbar")
    return rebuilt


def after_restore(callbacks: Iterable[BaseCallback]) -> None:
    """Brings the rebuilt attributes to the restored step. `callbacks` includes those that others hold."""
    for callback in callbacks:
        if isinstance(callback, ProgressBarCallback) and hasattr(callback, "pbar"):
            # `update` would count the earlier steps into this process's speed.
            bar = callback.pbar
            bar.n = bar.last_print_n = bar.initial = callback.model.num_timesteps
            bar.refresh()

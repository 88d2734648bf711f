"""Builds the user's callbacks, and knows what SB3's own need in a resume."""

from collections.abc import Iterable

from stable_baselines3.common.callbacks import BaseCallback, ProgressBarCallback

from seedbed.config.spec import RunSpec
from seedbed.store.run import RunOptions
from seedbed.training.importing import instantiate


def build_callbacks(spec: RunSpec, options: RunOptions) -> list[BaseCallback]:
    """The callbacks that a run trains with, whose state checkpoints hold."""
    return [instantiate(call) for call in spec.callbacks]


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

"""Builds the user's callbacks."""

from stable_baselines3.common.callbacks import BaseCallback

from seedbed.config.spec import RunSpec
from seedbed.store.run import RunOptions
from seedbed.training.importing import instantiate


def build_callbacks(spec: RunSpec, options: RunOptions) -> list[BaseCallback]:
    """The callbacks that a run trains with, whose state checkpoints hold."""
    return [instantiate(call) for call in spec.callbacks]

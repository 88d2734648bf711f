"""The global random generators of Python, NumPy and torch."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

# The kinds of device whose generators this module seeds and saves.
SAVED_DEVICES = ("cpu", "cuda")


def derived_seed(*parts: object) -> int:
    """A seed of its own for each purpose, far above the small numbers that runs are seeded with."""
    digest = hashlib.sha256(repr(parts).encode()).digest()
    return 2**30 + int.from_bytes(digest[:4]) % 2**30


def seed_generators(seed: int) -> None:
    """Seeds all global generators."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


def generator_states() -> dict[str, Any]:
    """The states of all global generators, as checkpoints hold them."""
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
    }


def set_generator_states(states: dict[str, Any]) -> None:
    """Puts back what `generator_states` gave."""
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if states["cuda"]:
        torch.cuda.set_rng_state_all(states["cuda"][: torch.cuda.device_count()])


@contextmanager
def own_generators(seed: int) -> Iterator[None]:
    """Seeds the generators for a block, and leaves them afterwards as they were."""
    states = generator_states()
    seed_generators(seed)
    try:
        yield
    finally:
        set_generator_states(states)

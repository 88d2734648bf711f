"""What a checkpoint holds. A file has the fields of these records as plain dicts; see `stable_names.py`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seedbed.runners.sb3.checkpoint.autograd import AutogradState
from seedbed.runners.sb3.checkpoint.journal import ActionChunk
from seedbed.runners.sb3.checkpoint.snapshots import Snapshot
from seedbed.runners.sb3.checkpoint.stateful_objects import Attributes
from seedbed.runners.stats import Entry


@dataclass(frozen=True)
class SavedTraining:
    """The state of a run, apart from the weights and the envs before it and the replay buffer's rows after it."""

    # By the names of their objects.
    attributes: dict[str, Attributes]
    # A sentence for each attribute that could not be saved.
    lost: list[str]
    filled_rows: int
    # The filled rows of the buffer's arrays of Python objects.
    object_arrays: dict[str, np.ndarray]
    # The buffer's other arrays, in the order in which their rows follow in the file.
    raw_arrays: list[str]
    recorder: dict[str, Any]
    generators: dict[str, Any]
    best_files: dict[str, bytes]
    # Of the networks; see `autograd.py`.
    autograd: AutogradState | None = None


@dataclass(frozen=True)
class SavedEnv:
    """The state of one env, and the way there."""

    chunks: list[ActionChunk]
    is_from_the_start: bool
    snapshot: Snapshot
    # The global generators, if the env has a process of its own.
    generators: dict[str, Any] | None
    stats: list[Entry]

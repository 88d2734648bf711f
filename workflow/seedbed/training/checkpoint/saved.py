"""What a checkpoint holds. A file has the fields of these records as plain dicts, so their names cannot change."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seedbed.training.checkpoint.episode_log import EpisodeStart
from seedbed.training.checkpoint.owners import Attributes
from seedbed.training.recording.stats import Entry


@dataclass(frozen=True)
class SavedTraining:
    """The state of a run, apart from the networks' weights before it and the replay buffer's rows after it."""

    owners: dict[str, Attributes]
    # A sentence for each attribute that could not be saved.
    lost: list[str]
    filled_rows: int
    # The filled rows of the buffer's arrays of Python objects.
    object_arrays: dict[str, np.ndarray]
    # The buffer's other arrays, in the order in which their rows follow in the file.
    raw_arrays: list[str]
    # A pickled SavedEnv for each env.
    envs: list[bytes]
    recorder: dict[str, Any]
    generators: dict[str, Any]
    best_files: dict[str, bytes]


@dataclass(frozen=True)
class SavedEnv:
    """The state of one env."""

    # Of the wrappers and the spaces.
    owners: dict[str, Attributes]
    lost: list[str]
    # All of the innermost env's attributes, or only its plain data if it needs a replay.
    env: Attributes
    needs_replay: bool
    episode_start: EpisodeStart
    actions: list[Any]
    observation: Any
    # The global generators, if the env has a process of its own.
    generators: dict[str, Any] | None
    stats: list[Entry]

"""Reads checkpoints of format 1, into the records of today's format.

Format 1 lists the objects, and refers to live objects, by position. It names Seedbed's classes by their module paths
of that time, and holds torch objects whole. The orders and tables here describe those files, and must not change.
"""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import gymnasium as gym

from seedbed.runners.sb3.checkpoint import stable_names
from seedbed.runners.sb3.checkpoint.pickling import GLOBAL_GENERATORS
from seedbed.runners.sb3.checkpoint.saved import SavedTraining
from seedbed.runners.sb3.checkpoint.stateful_objects import Attributes, EnvObjects, TrainingObjects

_MOST_LIVE_OBJECTS = 1000
_STABLE_NAMES = {
    "seedbed.errors.UserError": "code/UserError",
    "seedbed.selfplay.match.Match": "code/Match",
    "seedbed.selfplay.players.MixturePolicy": "code/MixturePolicy",
    "seedbed.selfplay.players._ModelPlayer": "code/ModelPlayer",
    "seedbed.selfplay.players._RandomPlayer": "code/RandomPlayer",
    "seedbed.selfplay.players._ScriptedPlayer": "code/ScriptedPlayer",
    "seedbed.training.fast.networks.AdamState": "code/AdamState",
    "seedbed.training.fast.networks.RmspropState": "code/RmspropState",
    "seedbed.training.stats.Summary": "code/Summary",
    "seedbed.training.stats.add_stat": "code/add_stat",
}
# For what only the user's objects can have held, such as a bound method of the logger. By module, or by class.
_MOVED_MODULES = {
    "seedbed.training.fast.off_policy.FastDQN": "seedbed.runners.sb3.fast.dqn",
    "seedbed.training.fast.off_policy.FastSAC": "seedbed.runners.sb3.fast.sac",
    "seedbed.training.fast.off_policy.FastTD3": "seedbed.runners.sb3.fast.td3",
    "seedbed.training.fast.on_policy": "seedbed.runners.sb3.fast.on_policy",
    "seedbed.training.monitor": "seedbed.runners.sb3.envs.monitor",
    "seedbed.training.recorder": "seedbed.runners.sb3.recording.recorder",
}


class Format1Checkpoint(NamedTuple):
    training: SavedTraining
    envs: list[bytes]
    # Format 1 stored an env that a callback held as a copy, which then no longer is the env that trains.
    has_copies_of_envs: bool


def read_training(file: BinaryIO, objects: TrainingObjects) -> Format1Checkpoint:
    """Reads the state of a run and of each env, and leaves the file at the replay buffer's rows."""
    outermost_first = _known_then(objects.vec_wrappers)[::-1]
    names = ["model", "action_space", *outermost_first, *_known_then(objects.callbacks)]
    if objects.replay_buffer is not None:
        names.append("replay_buffer")
    arrays = objects.buffer_arrays
    referable = objects.referable()
    live = [referable[name] for name in ["recorder", "vec_env", *arrays, *names]]
    unpickler = _Format1Unpickler(file, [*live, objects.rollout_buffer])
    saved = unpickler.load()

    attributes = dict(zip(names, saved["owners"], strict=True))
    outermost = outermost_first[0] if outermost_first else "vec_env"
    if attributes["model"].get("env") is referable[outermost]:
        del attributes["model"]["env"]  # Today another wrapper may be outermost.
    object_arrays = [name for name, array in arrays.items() if array.dtype == object]
    training = SavedTraining(
        attributes=attributes,
        lost=saved["lost"],
        filled_rows=saved["filled"],
        object_arrays=dict(zip(object_arrays, saved["object_arrays"], strict=True)),
        raw_arrays=[name for name in arrays if name not in object_arrays],
        recorder={"eval_tags": objects.recorder.eval_tags.is_ours} | saved["recorder"],
        generators=saved["generators"],
        best_files=saved["extra"],
    )
    return Format1Checkpoint(training, saved["envs"], unpickler.has_met_an_env)


def read_first_env(file: BinaryIO) -> bytes:
    """Reads only the state of a run's first env, for which no model need be built."""
    return _Format1Unpickler(file, [None] * _MOST_LIVE_OBJECTS).load()["envs"][0]


def read_env(file: BinaryIO, objects: EnvObjects) -> tuple[dict[str, Attributes], dict[str, Any]]:
    """Reads the state of one env: the attributes of its wrappers and spaces by name, and all that the file has."""
    wrappers = _known_then(objects.wrappers)[::-1]
    layers = [*wrappers, "env"]
    spaces = [f"{layer}.{space}" for layer in layers for space in ("action_space", "observation_space")]
    referable = objects.layers() | objects.spaces()
    saved = _Format1Unpickler(file, [referable[name] for name in layers + spaces]).load()
    return dict(zip(wrappers + spaces, saved["wrappers"] + saved["spaces"], strict=True)), saved


def _known_then(objects: dict[str, Any]) -> list[str]:
    """The names of the wrappers or callbacks that format 1 counted. Of Seedbed's own, that is only the monitor."""
    return [
        name
        for name, holder in objects.items()
        if not stable_names.is_internal(type(holder)) or name.startswith("env_wrapper/EpisodeMonitor/")
    ]


def _rename(attributes: Attributes, **old_names: str) -> None:
    for name, old_name in old_names.items():
        if old_name in attributes:
            attributes[name] = attributes.pop(old_name)


def _upgrade_model_player(attributes: Attributes) -> None:
    # The player held its network, and not the name of its file.
    attributes["load"] = partial(tuple, (attributes.pop("network"), attributes.pop("statistics")))


_UPGRADES: dict[str, Callable[[Attributes], None]] = {
    "code/Match": partial(_rename, observations="seen"),
    "code/MixturePolicy": partial(_rename, _observation_space="_seen", _action_space="_actions"),
    "code/ModelPlayer": _upgrade_model_player,
    "code/RandomPlayer": partial(_rename, action_space="actions"),
}


def _upgrading(todays_class: Any, upgrade: Callable[[Attributes], None]) -> type:
    """A class whose instances turn into today's class as they are unpickled."""

    class Upgrading(todays_class):
        def __setstate__(self, attributes: Attributes) -> None:
            upgrade(attributes)
            self.__dict__.update(attributes)
            self.__class__ = todays_class

    return Upgrading


class _Format1Unpickler(pickle.Unpickler):
    has_met_an_env = False

    def __init__(self, file: BinaryIO, live: list[Any]) -> None:
        super().__init__(file)
        # The global generators have the positions -2 and -1.
        self.live = [*live, GLOBAL_GENERATORS["generator/numpy"], GLOBAL_GENERATORS["generator/python"]]

    def persistent_load(self, position: int) -> Any:
        return self.live[position]

    def find_class(self, module: str, name: str) -> Any:
        stable_name = _STABLE_NAMES.get(f"{module}.{name}")
        if stable_name is None:
            moved_to = _MOVED_MODULES.get(f"{module}.{name.partition('.')[0]}") or _MOVED_MODULES.get(module)
            found = super().find_class(moved_to or module, name)
            self.has_met_an_env |= isinstance(found, type) and issubclass(found, gym.Env)
            return found
        found = stable_names.resolve(stable_name)
        if stable_name in _UPGRADES:
            return _upgrading(found, _UPGRADES[stable_name])
        return found

"""The attributes of an env and its wrappers at one moment, as far as they can be pickled."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from seedbed.runners.sb3.checkpoint import simulators
from seedbed.runners.sb3.checkpoint.pickling import LiveObjects, Pickled, is_immutable
from seedbed.runners.sb3.checkpoint.stateful_objects import Attributes, EnvObjects

# The name of a layer, and of one of its attributes.
Key = tuple[str, str]


@dataclass(frozen=True)
class Snapshot:
    """Checkpoints hold its fields by name."""

    # The layers' attributes, the spaces' attributes and the simulators' states.
    pickled: Pickled
    digests: dict[Key, bytes]
    # Attributes that cannot be pickled.
    lost: list[Key]
    # Attributes with pickling code of their own, which may leave out part of their state.
    doubtful: list[Key]
    # A set does not come back with its order.
    has_sets: bool
    # Whether only a replay from the start of training brings the env back, as where a lost simulator's past matters.
    lost_a_memory: bool

    @property
    def is_whole(self) -> bool:
        return not self.lost and not self.doubtful

    def lacks_part_of(self, layer: str) -> bool:
        return any(name == layer for name, _ in [*self.lost, *self.doubtful])


class Snapshots:
    """Takes snapshots of one env, and puts them back. `outside` always names the objects that are saved elsewhere."""

    def __init__(self, objects: EnvObjects) -> None:
        self.objects = objects
        self.latest: Pickled | None = None

    def live_objects(self, outside: Mapping[str, Any]) -> LiveObjects:
        return LiveObjects({**self.objects.referable(), **outside})

    def take(self, outside: Mapping[str, Any]) -> Snapshot:
        live = self.live_objects(outside)
        values = self._values()
        found = {key: live.examine(value) for key, value in values.items()}
        kept = {key: examined for key, examined in found.items() if examined is not None}
        lost = [key for key in found if key not in kept]
        content = (
            {key: values[key] for key in kept},
            {name: vars(space) for name, space in self.objects.spaces().items()},
            {name: simulators.state_of(each) for name, each in self.objects.simulators().items()},
        )
        self.latest = live.pickled(content, like=self.latest)
        return Snapshot(
            pickled=self.latest,
            digests={key: examined.digest for key, examined in kept.items()},
            lost=lost,
            doubtful=[key for key, examined in kept.items() if not examined.is_faithful],
            has_sets=any(examined.has_sets for examined in kept.values()),
            lost_a_memory=any(simulators.remembers_past_episodes(values[key]) for key in lost),
        )

    def holds_the_episode(self, snapshot: Snapshot) -> bool:
        """Whether the env can go on from the snapshot without a reset."""
        return not snapshot.lacks_part_of("env")

    def apply(self, snapshot: Snapshot, outside: Mapping[str, Any]) -> None:
        """Overwrites all that the snapshot has."""
        self._set_all(snapshot, self._unpack(snapshot, outside))

    def _set_all(self, snapshot: Snapshot, values: dict[Key, Any]) -> None:
        layers = self.objects.layers()
        saved_layers = {layer for layer, _ in values}
        for key in self._values():
            layer, attribute = key
            if layer in saved_layers and key not in values and key not in snapshot.lost:
                del vars(layers[layer])[attribute]
        for (layer, attribute), value in values.items():
            vars(layers[layer])[attribute] = value

    def reconcile(self, snapshot: Snapshot, outside: Mapping[str, Any]) -> None:
        """Brings an env that a replay has led to the snapshot's moment in line with it.

        What still differs was changed from outside, or reads the clock. The rest stays if it can, since a replay also
        restores what pickling does not: the order of sets, and references from what cannot be pickled.
        """
        differing = self.differences(snapshot, outside)
        values = self._unpack(snapshot, outside)
        if snapshot.is_whole and not all(is_immutable(values[key]) for key in differing):
            self._set_all(snapshot, values)  # Objects that refer to each other must come back together.
            return
        layers = self.objects.layers()
        for layer, attribute in differing:
            _overwrite(vars(layers[layer]), attribute, values[layer, attribute])

    def differences(self, snapshot: Snapshot, outside: Mapping[str, Any]) -> list[Key]:
        """The attributes that are not as in the snapshot."""
        live = self.live_objects(outside)
        values = self._values()
        differing = []
        for key, digest in snapshot.digests.items():
            examined = live.examine(values[key]) if key in values else None
            if key not in snapshot.doubtful and (examined is None or examined.digest != digest):
                differing.append(key)
        return differing

    def describe(self, keys: Collection[Key]) -> str:
        layers = self.objects.layers()
        return ", ".join(f"{type(layers[layer]).__name__}.{attribute}" for layer, attribute in keys)

    def _values(self) -> dict[Key, Any]:
        return {
            (name, attribute): value
            for name, layer in self.objects.layers().items()
            for attribute, value in self.objects.attributes(layer).items()
            if not simulators.is_renderer(value)
        }

    def _unpack(self, snapshot: Snapshot, outside: Mapping[str, Any]) -> dict[Key, Any]:
        """Restores the spaces and the simulators, which always stay the same objects, and returns the attributes."""
        values, spaces, states = self.live_objects(outside).unpickled(snapshot.pickled)
        present_spaces, present_simulators = self.objects.spaces(), self.objects.simulators()
        for name, attributes in spaces.items():
            vars(present_spaces[name]).update(attributes)
        for name, state in states.items():
            simulators.set_state(present_simulators[name], state)
        return values


def _overwrite(attributes: Attributes, name: str, value: Any) -> None:
    """Changes an array or a container in place, for the sake of what else refers to it."""
    present: Any = attributes.get(name)
    if present is value:
        return
    if type(present) is not type(value):
        attributes[name] = value
    elif isinstance(value, np.ndarray) and present.shape == value.shape and present.flags.writeable:
        present[...] = value
    elif isinstance(value, dict | set):
        present.clear()
        present.update(value)
    elif isinstance(value, list | deque):
        present.clear()
        present.extend(value)
    else:
        attributes[name] = value

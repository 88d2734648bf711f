"""Saves and restores a team's views, and which of its players are to move."""

import pickle
from collections.abc import Callable, Mapping
from typing import Any

from seedbed.runners.sb3.envs.core import CoreVecEnv, EnvCheckpoints, RestoredEnv

# The attributes of a `TeamVecEnv` that checkpoints hold.
_CHANGING = ("between_episodes", "will_idle")


class TeamCheckpoints(EnvCheckpoints):
    def __init__(self, core: CoreVecEnv, views: EnvCheckpoints) -> None:
        self.core = core
        self.views = views

    def checksums(self) -> list[int]:
        return self.views.checksums()

    def save(self, objects: Mapping[str, Any]) -> tuple[list[bytes], dict[str, Any]]:
        states, within = self.views.save(objects)
        return [*states, pickle.dumps({name: getattr(self.core, name) for name in _CHANGING})], within

    def restore(
        self, saved: list[bytes], objects: Mapping[str, Any], most_seconds: float | None, say: Callable[[str], None]
    ) -> tuple[list[RestoredEnv], dict[str, Any]]:
        *states, changing = saved
        vars(self.core).update(pickle.loads(changing))
        return self.views.restore(states, objects, most_seconds, say)

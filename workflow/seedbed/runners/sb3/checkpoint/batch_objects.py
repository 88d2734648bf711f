"""Names the objects within a batched env, and takes snapshots of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv
from stable_baselines3.common.vec_env import SubprocVecEnv

from seedbed.runners.sb3.checkpoint.snapshots import Snapshot, Snapshots
from seedbed.runners.sb3.checkpoint.stateful_objects import ENV_REBUILT, Attributes, EnvObjects, attributes_of, numbered

_REBUILT = ENV_REBUILT | {"venv", "env_fns", "class_attributes"}
_SPACES = ("action_space", "observation_space", "single_action_space", "single_observation_space")
# Their attributes are pipes and shared memory, which a copy must never replace.
_IN_OTHER_PROCESSES = (AsyncVectorEnv, SubprocVecEnv)


class BatchObjects(EnvObjects):
    """A vector env and its wrappers. If it lists single envs in `envs`, as SyncVectorEnv does, those are layers too."""

    def __init__(self, outermost: Any) -> None:
        chain = [outermost]
        while (inner := _wrapped_by(chain[-1])) is not None:
            chain.append(inner)
        *wrappers, self.env = chain
        self.wrappers = numbered("env_wrapper", reversed(wrappers))
        listed = vars(self.env).get("envs")
        copies = [EnvObjects(each) for each in listed if isinstance(each, gym.Env)] if type(listed) is list else []
        self.copies: dict[str, Any] = {}
        for index, copy in enumerate(copies):
            self.copies |= {f"env/{index}/{name}": layer for name, layer in copy.layers().items()}
        # The layers that hold episodes, by name.
        self.innermost = {"env": self.env} | {f"env/{index}/env": copy.env for index, copy in enumerate(copies)}

    def layers(self) -> dict[str, Any]:
        return self.copies | super().layers()

    def attributes(self, layer: Any) -> Attributes:
        if isinstance(layer, _IN_OTHER_PROCESSES):
            return {}
        return attributes_of(layer, without=_REBUILT)

    def spaces(self) -> dict[str, gym.Space[Any]]:
        layers = self.layers().items()
        return {
            f"{name}.{kind}": getattr(layer, kind) for name, layer in layers for kind in _SPACES if hasattr(layer, kind)
        }


class BatchSnapshots(Snapshots):
    """A single env's keyframe comes before a reset, which makes anew what the snapshot lacks.

    A batch has no such moment, since some copy is always within an episode. So a snapshot must hold all of it.
    """

    objects: BatchObjects

    def take(self, outside: Mapping[str, Any]) -> Snapshot:
        snapshot = super().take(outside)
        innermost = self.objects.innermost.items()
        if any(snapshot.lacks_part_of(name) or _has_state_elsewhere(layer) for name, layer in innermost):
            return replace(snapshot, lost_a_memory=True)
        return snapshot

    def holds_the_episode(self, snapshot: Snapshot) -> bool:
        return not snapshot.lost_a_memory


def _wrapped_by(layer: Any) -> Any:
    for name in ("env", "venv"):
        inner = vars(layer).get(name)
        if hasattr(inner, "step") and hasattr(inner, "__dict__"):
            return inner
    return None


def _has_state_elsewhere(env: Any) -> bool:
    """Whether an env has state that is not among the attributes of a snapshot."""
    # EnvPool's envs derive from a compiled class, whose instances have room for more than a `__dict__`.
    has_compiled_part = type(env).__basicsize__ > gym.Env.__basicsize__
    return has_compiled_part or isinstance(env, _IN_OTHER_PROCESSES) or vars(env).get("env") is not None

"""Saves and restores separate copies of an env, with the references between them and the rest of the run."""

from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from seedbed.runners.sb3.checkpoint.env_state import EnvState, RunContext, announce_replay
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects
from seedbed.runners.sb3.envs.core import EnvCheckpoints, RestoredEnv
from seedbed.runners.sb3.envs.resumable import Resumable, call_env, call_envs

P = ParamSpec("P")
T = TypeVar("T")


class SeparateCheckpoints(EnvCheckpoints):
    """Gives each copy an `EnvState`, in whichever process the copy is."""

    def __init__(self, vec_env: VecEnv, objects: Mapping[str, Any], has_outside_code: bool) -> None:
        self.vec_env = vec_env
        self.count = vec_env.num_envs
        self.in_process = isinstance(vec_env, DummyVecEnv)
        context = RunContext(self.count, has_outside_code, self._shared(objects))
        call_envs(vec_env, Resumable.seedbed_start_journal, context)

    def checksums(self) -> list[int]:
        return call_envs(self.vec_env, Resumable.seedbed_state, EnvState.checksum)

    def save(self, objects: Mapping[str, Any]) -> tuple[list[bytes], dict[str, Any]]:
        return self._in_turn(EnvState.save, objects)

    def restore(
        self, saved: list[bytes], objects: Mapping[str, Any], most_seconds: float | None, say: Callable[[str], None]
    ) -> tuple[list[RestoredEnv], dict[str, Any]]:
        if most_seconds is not None and self.in_process:
            most_seconds /= self.count
        each = [self.call(index, EnvState.load, data, most_seconds) for index, data in enumerate(saved)]
        seconds = sum(each) if self.in_process else max(each)
        announce_replay(seconds, say)
        call_envs(self.vec_env, Resumable.seedbed_state, EnvState.replay)
        return self._in_turn(EnvState.finish_restore, objects)

    def call(
        self, index: int, method: Callable[Concatenate[EnvState, P], T], *arguments: P.args, **keywords: P.kwargs
    ) -> T:
        """Calls a method of one copy's state, or a function on that."""
        return call_env(self.vec_env, index, Resumable.seedbed_state, method, *arguments, **keywords)

    def _in_turn(
        self, method: Callable[[EnvState, Mapping[str, Any]], T], objects: Mapping[str, Any]
    ) -> tuple[list[T], dict[str, Any]]:
        """Calls a method on each copy, which may refer to the objects within the copies before it."""
        results = []
        shared = self._shared(objects)
        within: dict[str, Any] = {}
        for index in range(self.count):
            results.append(self.call(index, method, shared | within))
            if self.in_process:
                reachable = self.call(index, EnvState.reachable)
                within |= {f"copy/{index}/{path}": each for path, each in reachable.items()}
        return results, within

    def _shared(self, objects: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(self.vec_env, DummyVecEnv):
            return {}
        shared = dict(objects)
        for index, env in enumerate(self.vec_env.envs):
            shared |= {f"copy/{index}/{name}": layer for name, layer in EnvObjects(env).layers().items()}
        return shared

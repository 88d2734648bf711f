"""Saves and restores all of a run's envs, with the references between them and the rest of the run."""

from collections.abc import Callable, Mapping
from typing import Any

from seedbed.runners.sb3.checkpoint.env_state import RestoredEnv, Surroundings
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects
from seedbed.runners.sb3.envs.vector import CoreVecEnv, InProcessVecEnv
from seedbed.store.status import duration

_REPLAY_WORTH_A_WORD_SECONDS = 10


class AllEnvs:
    """Starts the envs' journals, so make it as training starts. `objects` always names those of the rest of the run."""

    def __init__(self, vec_env: CoreVecEnv, objects: Mapping[str, Any], has_outside_code: bool) -> None:
        self.vec_env = vec_env
        self.count = vec_env.num_envs
        self.in_process = isinstance(vec_env, InProcessVecEnv)
        surroundings = Surroundings(self.count, has_outside_code, self._shared(objects))
        vec_env.env_method("seedbed_start_journal", surroundings)

    def checksums(self) -> list[int]:
        return self.vec_env.env_method("seedbed_state", "checksum")

    def save(self, objects: Mapping[str, Any]) -> tuple[list[bytes], dict[str, Any]]:
        """Each env's state, and the objects within the envs by name."""
        return self._in_turn("save", objects)

    def restore(
        self, saved: list[bytes], objects: Mapping[str, Any], most_seconds: float | None, say: Callable[[str], None]
    ) -> tuple[list[RestoredEnv], dict[str, Any]]:
        """How each env's restore went, and the objects within the envs by name."""
        if most_seconds is not None and self.in_process:
            most_seconds /= self.count
        each = [self.call(index, "load", data, most_seconds) for index, data in enumerate(saved)]
        seconds = sum(each) if self.in_process else max(each)
        if seconds > _REPLAY_WORTH_A_WORD_SECONDS:
            say(f"replaying the envs up to the checkpoint, for about {duration(seconds)}")
        self.vec_env.env_method("seedbed_state", "replay")
        return self._in_turn("settle", objects)

    def _in_turn(self, method: str, objects: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Calls a method on each env, which may refer to the objects within the envs before it."""
        results = []
        shared = self._shared(objects)
        within: dict[str, Any] = {}
        for index in range(self.count):
            results.append(self.call(index, method, shared | within))
            if self.in_process:
                within |= {f"copy/{index}/{path}": each for path, each in self.call(index, "reachable").items()}
        return results, within

    def _shared(self, objects: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(self.vec_env, InProcessVecEnv):
            return {}
        shared = dict(objects)
        for index, env in enumerate(self.vec_env.envs):
            shared |= {f"copy/{index}/{name}": layer for name, layer in EnvObjects(env).layers().items()}
        return shared

    def call(self, index: int, method: str | Callable[..., Any], *arguments: Any) -> Any:
        """Calls a method of one env's EnvState, or a function on that, in whichever process the env is."""
        [result] = self.vec_env.env_method("seedbed_state", method, *arguments, indices=index)
        return result

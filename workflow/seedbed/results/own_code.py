"""Loads a run's models and envs with the code that it was trained with, beside whatever the caller has imported."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import gymnasium as gym
import psutil
from gymnasium.envs.registration import EnvSpec

from seedbed.usercode.copies import Copies
from seedbed.usercode.importer import Importer
from seedbed.usercode.sources import SourceFile

# A user may edit these too, but Seedbed's own modules hold on to the copy that is loaded.
_NEVER_SWAPPED = {"stable_baselines3", "sb3_contrib", "gymnasium", "torch", "numpy"}


class OwnCode:
    """A snapshot in an experiment's results. Unless the present code is the same, its modules are kept apart."""

    def __init__(self, results: Path, snapshot: str | None, later: Iterable[SourceFile] = ()) -> None:
        """:param later: are added to the snapshot's files, and take the place of those with their paths."""
        copies = Copies(results.resolve())
        files = list({file.path: file for file in [*copies.snapshot(snapshot), *later]}.values())
        folders = [Path.cwd(), results.resolve().parent.parent]
        with_code = [
            each for each in folders if any((each / file.path).exists() for file in files if not file.absolute)
        ]
        self._importer = Importer(copies, files, [*with_code, Path.cwd()][0])
        self._packages = {file.module.partition(".")[0] for file in files if file.module} - _NEVER_SWAPPED
        self._is_apart = bool(files) and not self._is_what_python_would_import()
        self._is_in_use = False
        # While they are not in use.
        self._modules: dict[str, Any] = {}
        self._registered: dict[str, Any] = {}
        self._path: list[str] = []

    def _is_what_python_would_import(self) -> bool:
        if self._importer.working_directory != Path.cwd() or not self._importer.is_as_on_disk():
            return False
        loaded = self._importer.loaded_modules()
        if any(name in sys.modules and name not in loaded for name in self._packages):
            return False  # It is another project's.
        # A notebook may have imported a module before its last edit.
        started = psutil.Process().create_time()
        return all(file.stat().st_mtime < started for file in loaded.values())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within the block, imports and `gymnasium.make` find the snapshot's code."""
        if self._is_in_use:
            yield
            return
        self._is_in_use = True
        try:
            with self._swapped_in(), self._importer.installed():
                yield
        finally:
            self._is_in_use = False

    def keep_in_use_for(self, owner: Any, *methods: str) -> None:
        """Has an object's methods run with the snapshot in use, since they may import more."""
        if self._is_apart:
            for name in methods:
                setattr(owner, name, self._in_use_for(getattr(owner, name)))

    def _in_use_for(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.in_use():
                return method(*args, **kwargs)

        return call

    @contextmanager
    def _swapped_in(self) -> Iterator[None]:
        if not self._is_apart:
            yield
            return
        callers_modules, callers_registry, callers_path = self._take_modules(), dict(gym.registry), list(sys.path)
        for env_id, env_spec in callers_registry.items():
            if self._registers_own(env_spec):
                del gym.registry[env_id]
        sys.modules.update(self._modules)
        gym.registry.update(self._registered)
        sys.path[:] = self._path or [str(self._importer.working_directory), *sys.path]
        try:
            yield
        finally:
            self._modules, self._path = self._take_modules(), list(sys.path)
            self._registered = {
                key: each for key, each in gym.registry.items() if each is not callers_registry.get(key)
            }
            # What a library registered meanwhile stays, since it will not be imported a second time.
            for env_id, env_spec in self._registered.items():
                if self._registers_own(env_spec):
                    del gym.registry[env_id]
            gym.registry.update(callers_registry)
            sys.modules.update(callers_modules)
            sys.path[:] = callers_path

    def _registers_own(self, env_spec: EnvSpec) -> bool:
        return self._is_own(env_spec.entry_point) or self._is_own(env_spec.vector_entry_point)

    def _is_own(self, entry_point: Any) -> bool:
        module = entry_point if isinstance(entry_point, str) else str(getattr(entry_point, "__module__", ""))
        return module.replace(":", ".").partition(".")[0] in self._packages

    def _take_modules(self) -> dict[str, Any]:
        names = [name for name in sys.modules if name.partition(".")[0] in self._packages]
        return {name: sys.modules.pop(name) for name in names}

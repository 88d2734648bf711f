"""Where each of the author's files lies in an archive."""

import os
from itertools import takewhile
from pathlib import Path
from typing import Any

from seedbed.config.experiment import Experiment
from seedbed.store.inputs import is_file_reference

_INPUTS = Path("inputs")


def absolute(path: str | Path) -> Path:
    """Links are not followed, so that data behind a link in the folder is packed in that link's place."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def is_inside(path: str | Path) -> bool:
    """Whether a path lies in the experiment's folder."""
    return absolute(path).is_relative_to(Path.cwd())


class ArchivePaths:
    """A file in the experiment's folder keeps its place. Folders outside it move in."""

    def __init__(self, experiment: Experiment) -> None:
        results_dir = experiment.folder.parent
        self.results_dir = absolute(results_dir).relative_to(Path.cwd()) if is_inside(results_dir) else Path("results")
        self.results = self.results_dir / experiment.folder.name
        self.store = self.results_dir / ".store"
        self._moves = {Path.cwd(): Path(), absolute(experiment.folder): self.results}
        self._moves[absolute(experiment.store)] = self.store
        self._input_folders = 0

    def move(self, folder: Path, to: Path) -> None:
        self._moves.setdefault(absolute(folder), to)

    def of(self, path: str | Path) -> Path:
        """The place of a file, a folder or a pattern, from the archive's top."""
        path = absolute(path)
        if not any(path.is_relative_to(folder) for folder in self._moves):
            self._move_to_inputs(path)
        nearest = next(folder for folder in (path, *path.parents) if folder in self._moves)
        return self._moves[nearest] / path.relative_to(nearest)

    def _move_to_inputs(self, path: Path) -> None:
        self._input_folders += 1
        place = _INPUTS / str(self._input_folders)
        if path.is_dir():
            self.move(path, place / path.name)
        else:
            # Its whole folder moves, since a model's statistics lie beside it.
            literal = takewhile(lambda name: "*" not in name and "{" not in name, path.parent.parts)
            self.move(Path(*literal), place)

    def in_spec(self, value: Any) -> Any:
        """A copy of a spec's plain data that names its files by their places. Its fingerprint stays the same."""
        if isinstance(value, list):
            return [self.in_spec(item) for item in value]
        if not isinstance(value, dict):
            return value
        if is_file_reference(value):
            return value | {"path": self.of(value["path"]).as_posix()}
        return {key: self.in_spec(item) for key, item in value.items()}

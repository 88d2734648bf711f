"""Logged scalars, as columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.files import replacing


@dataclass(frozen=True)
class Points:
    """Scalars in the order that they were written. `tag` indexes `tags`; an unknown wall time is NaN."""

    tags: list[str]
    tag: np.ndarray
    step: np.ndarray
    wall_time: np.ndarray
    value: np.ndarray

    def __len__(self) -> int:
        return len(self.step)

    @classmethod
    def of(cls, tags: Sequence[str], tag: Any, step: Any, wall_time: Any, value: Any) -> "Points":
        floats = np.asarray(wall_time, np.float64), np.asarray(value, np.float64)
        return cls(list(tags), np.asarray(tag, np.int32), np.asarray(step, np.int64), *floats)

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, float, str, float]]) -> "Points":
        """From (step, wall time, tag, value)."""
        steps, wall_times, names, values = list(zip(*rows, strict=True)) or [(), (), (), ()]
        codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
        return cls.of(list(codes), [codes[name] for name in names], steps, wall_times, values)

    @classmethod
    def join(cls, parts: Sequence["Points"]) -> "Points":
        if len(parts) <= 1:
            return parts[0] if parts else cls.from_rows([])
        codes: dict[str, int] = {}
        recoded = [np.array([codes.setdefault(name, len(codes)) for name in p.tags], np.int32)[p.tag] for p in parts]
        columns = (np.concatenate([getattr(p, name) for p in parts]) for name in ("step", "wall_time", "value"))
        return cls(list(codes), np.concatenate(recoded), *columns)

    def take(self, selection: np.ndarray | slice) -> "Points":
        return Points(self.tags, *(column[selection] for column in (self.tag, self.step, self.wall_time, self.value)))

    def rows_by_tag(self) -> dict[str, np.ndarray]:
        """The rows of each tag that has any, in order."""
        order = np.argsort(self.tag.astype(np.uint16) if len(self.tags) < 2**16 else self.tag, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(self.tag, minlength=len(self.tags)))[:-1])
        return {name: rows for name, rows in zip(self.tags, groups, strict=False) if len(rows)}

    def series(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Steps and values of one tag."""
        rows = self.tag == (self.tags.index(name) if name in self.tags else -1)
        return self.step[rows], self.value[rows]

    def matching(self, globs: Sequence[str]) -> "Points":
        return self.take(np.array([matches(name, globs) for name in self.tags], bool)[self.tag])

    def renamed(self, new_name: Callable[[str], str]) -> "Points":
        names = [new_name(name) for name in self.tags]
        codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
        tag = np.array([codes[name] for name in names], np.int32)[self.tag]
        return Points(list(codes), tag, self.step, self.wall_time, self.value)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            columns: dict[str, Any] = vars(self) | {"tags": np.array(self.tags, str)}
            np.savez(file, **columns)

    @classmethod
    def load(cls, path: Path) -> "Points":
        with np.load(path) as saved:
            return cls(saved["tags"].tolist(), saved["tag"], saved["step"], saved["wall_time"], saved["value"])


def matches(tag: str, globs: Sequence[str]) -> bool:
    return any(tag == glob or fnmatchcase(tag, glob) for glob in globs)

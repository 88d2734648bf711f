"""Logged scalars, as columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from seedbed.errors import truncated_list
from seedbed.logs.column_names import TRACKER_STEP

# A row of `evaluations.csv`, by column.
EpisodeRow = dict[str, float]


class Point(NamedTuple):
    """One logged scalar."""

    step: int
    wall_time: float
    tag: str
    value: float


class StepColumn(NamedTuple):
    """Which column of a table gave the steps."""

    name: str
    # What it counts before any conversion, such as "Epoch". None for env steps.
    counter: str | None
    # What its values were multiplied by.
    factor: float = 1
    # The other columns that have the name of a step or a counter.
    passed_over: tuple[str, ...] = ()
    # Whether its name can only mean env steps.
    names_env_steps: bool = False
    # Whether `step_column` chose it.
    is_given: bool = False
    # Whether `steps_per` has made env steps of it.
    is_converted: bool = False

    def describe(self) -> str:
        text = "the tracker's own step" if self.name == TRACKER_STEP else f"the column {self.name}"
        if self.factor != 1:
            text += f" × {self.factor:,.10g}"
        if self.passed_over:
            text += f" (not {truncated_list(self.passed_over, 3)})"
        if self.counter and not self.is_converted:
            text += f", which counts {self.counter.lower()}s and not env steps; steps_per converts it"
        return text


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
    def of(
        cls, tags: Sequence[str], tag: ArrayLike, step: ArrayLike, wall_time: ArrayLike, value: ArrayLike
    ) -> "Points":
        """Makes points from columns of any numeric type."""
        return cls(
            tags=list(tags),
            tag=np.asarray(tag, np.int32),
            step=np.asarray(step, np.int64),
            wall_time=np.asarray(wall_time, np.float64),
            value=np.asarray(value, np.float64),
        )

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, float, str, float]]) -> "Points":
        """Makes points from rows in the form of `Point`."""
        columns = list(zip(*rows, strict=True))
        if not columns:
            return cls.of([], [], [], [], [])
        steps, wall_times, names, values = columns
        code_of = _codes(names)
        return cls.of(list(code_of), [code_of[name] for name in names], steps, wall_times, values)

    @classmethod
    def join(cls, parts: Sequence["Points"]) -> "Points":
        """Puts the parts one after another."""
        if not parts:
            return cls.from_rows([])
        if len(parts) == 1:
            return parts[0]
        code_of = _codes(name for part in parts for name in part.tags)
        return cls(
            tags=list(code_of),
            tag=np.concatenate([_recoded(part.tag, part.tags, code_of) for part in parts]),
            step=np.concatenate([part.step for part in parts]),
            wall_time=np.concatenate([part.wall_time for part in parts]),
            value=np.concatenate([part.value for part in parts]),
        )

    def take(self, rows: np.ndarray | slice) -> "Points":
        """The points that an array of indices, a mask or a slice selects."""
        return Points(self.tags, self.tag[rows], self.step[rows], self.wall_time[rows], self.value[rows])

    def blocks(self, size: int) -> Iterator["Points"]:
        """Yields the points in order, `size` at a time."""
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))

    def rows_by_tag(self) -> dict[str, np.ndarray]:
        """The rows of each tag that has any, in order."""
        # NumPy sorts 16-bit numbers in linear time.
        keys = self.tag.astype(np.uint16) if len(self.tags) < 2**16 else self.tag
        order = np.argsort(keys, kind="stable")
        ends = np.cumsum(np.bincount(self.tag, minlength=len(self.tags)))
        groups = np.split(order, ends[:-1])
        return {name: rows for name, rows in zip(self.tags, groups, strict=False) if len(rows)}

    def series(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The steps and the values of one tag. Both are empty if it was never logged."""
        if name not in self.tags:
            return self.step[:0], self.value[:0]
        rows = self.tag == self.tags.index(name)
        return self.step[rows], self.value[rows]

    def has_tag_in(self, globs: Sequence[str]) -> np.ndarray:
        """Whether each point's tag matches one of the globs."""
        return np.array([matches(name, globs) for name in self.tags], bool)[self.tag]

    def matching(self, globs: Sequence[str]) -> "Points":
        """The points whose tag matches one of the globs."""
        return self.take(self.has_tag_in(globs))

    def without(self, globs: Sequence[str]) -> "Points":
        """The points whose tag matches none of the globs."""
        return self.take(~self.has_tag_in(globs)) if globs else self

    def renamed(self, new_name: Callable[[str], str]) -> "Points":
        """The points under new tags. Tags that get the same name become one."""
        names = [new_name(name) for name in self.tags]
        if names == self.tags and len(set(names)) == len(names):
            return self
        code_of = _codes(names)
        return Points(list(code_of), _recoded(self.tag, names, code_of), self.step, self.wall_time, self.value)


class PointSource(Protocol):
    """Points that can be gone through more than once, whether they are in memory or on disk."""

    def blocks(self, size: int) -> Iterator[Points]:
        """Yields the points in order, from 1 to `size` at a time. Each block numbers its tags in its own way."""


def matches(tag: str, globs: Sequence[str]) -> bool:
    """Whether a tag fits one of the globs, or equals one: tags may hold brackets themselves."""
    return any(tag == glob or fnmatchcase(tag, glob) for glob in globs)


def _codes(names: Iterable[str]) -> dict[str, int]:
    """Numbers the distinct names in the order that they first occur."""
    return {name: code for code, name in enumerate(dict.fromkeys(names))}


def _recoded(tag: np.ndarray, names: list[str], code_of: dict[str, int]) -> np.ndarray:
    """Turns indices into `names` into the codes of those names."""
    return np.array([code_of[name] for name in names], np.int32)[tag]

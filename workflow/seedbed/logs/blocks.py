"""Files that are written and read a block at a time, so that a long run is never in memory as a whole."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from seedbed.files import replacing
from seedbed.logs.points import Points, PointSource

T = TypeVar("T")

_BLOCK_POINTS = 100_000


@dataclass(frozen=True)
class BlockFile(Generic[T]):
    """A work file of pickled blocks. Each loop over it reads it from the start."""

    path: Path

    @contextmanager
    def writing(self) -> Iterator[Callable[[T], None]]:
        """Yields a function that adds a block. An error leaves the file as it was."""
        with replacing(self.path) as file:
            yield lambda block: pickle.dump(block, file, pickle.HIGHEST_PROTOCOL)

    def write_blocks(self, blocks: Iterable[T]) -> None:
        with self.writing() as add:
            for block in blocks:
                add(block)

    def __iter__(self) -> Iterator[T]:
        with self.path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)


class PointFile(BlockFile[Points]):
    """A run's points, with all 64 bits of their values."""

    def write(self, points: PointSource) -> None:
        self.write_blocks(points.blocks(_BLOCK_POINTS))

    def is_empty(self) -> bool:
        return not any(len(block) for block in self)

    def blocks(self, size: int) -> Iterator[Points]:
        for stored in self:
            yield from stored.blocks(size)

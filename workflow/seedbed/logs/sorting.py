"""Sorts more records than fit into memory. A record is an element of a structured array.

Each batch is sorted by itself and put on disk, as pages. The pages are read back in the order of their first records,
so all that sorts before the next page's first record is in its final place. At most a page of each batch has to wait.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

_BATCH_RECORDS = 200_000
_PAGE_RECORDS = 500


def sorted_records(blocks: Iterable[np.ndarray], keys: Sequence[str], folder: Path) -> Iterator[np.ndarray]:
    """Sorts more records than fit in memory, and yields them in blocks that are not empty.

    :param blocks: structured arrays of one dtype.
    :param keys: the fields to sort by, which must leave no ties.
    :param folder: holds a nameless file meanwhile. The system's temporary folder may be in memory.
    """
    batches = (batch.take(_order(batch, keys)) for batch in _batches(blocks))
    first = next(batches, None)
    if first is None:
        return
    if len(first) < _BATCH_RECORDS:
        yield first
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        heads = _write_pages(chain([first], batches), file)
        yield from filter(len, _merged_pages(file, heads, keys))


def _order(records: np.ndarray, keys: Sequence[str]) -> np.ndarray:
    return np.lexsort([records[key] for key in reversed(keys)])


def _batches(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The records in batches of one size, and then any that are left."""
    waiting: list[np.ndarray] = []
    count = 0
    for block in blocks:
        waiting.append(block)
        count += len(block)
        while count >= _BATCH_RECORDS:
            joined = np.concatenate(waiting)
            yield joined[:_BATCH_RECORDS]
            waiting = [joined[_BATCH_RECORDS:]]
            count -= _BATCH_RECORDS
    if count:
        yield waiting[0] if len(waiting) == 1 else np.concatenate(waiting)


def _write_pages(batches: Iterable[np.ndarray], file: IO[bytes]) -> np.ndarray:
    """Returns the first record of each page. A batch is a whole number of pages, so only the last page may be short."""
    heads = []
    for batch in batches:
        file.write(batch.data)
        heads.append(batch[::_PAGE_RECORDS].copy())
    return np.concatenate(heads)


def _merged_pages(file: IO[bytes], heads: np.ndarray, keys: Sequence[str]) -> Iterator[np.ndarray]:
    pages = _order(heads, keys)
    pages_at_once = _BATCH_RECORDS // _PAGE_RECORDS
    waiting = heads[:0]
    for start in range(0, len(pages), pages_at_once):
        end = start + pages_at_once
        read = _read_pages(file, pages[start:end], heads.dtype)
        # The next page's first record is sorted along with them, to mark how far the order is final.
        mark = heads[pages[end : end + 1]]
        records = np.concatenate([waiting, read, mark])
        order = _order(records, keys)
        final = int(order.argmax()) if len(mark) else len(order)
        yield records.take(order[:final])
        waiting = records.take(order[final + 1 :])


def _read_pages(file: IO[bytes], pages: np.ndarray, record: np.dtype) -> np.ndarray:
    page_bytes = _PAGE_RECORDS * record.itemsize
    content = bytearray()
    for page in pages.tolist():
        file.seek(page * page_bytes)
        content += file.read(page_bytes)
    return np.frombuffer(content, record)

"""The logs of Seedbed's own runs: two files for each process that trained, which are never edited."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedbed.logs.events.reader import Attachment, Window, read_windows
from seedbed.logs.events.writer import purge_record, records_of, scalar_record, summary_record, version_record
from seedbed.logs.points import Points

_EVENTS_PREFIX = "events.out.tfevents."
_EPISODES_PREFIX = "episodes."
_BLOCK_BYTES = 1 << 20
_MOST_WAITING = 10_000
# Fewer scalars are sooner encoded one by one.
_SMALLEST_BLOCK = 200

# Rows of `episodes.csv` and `evaluations.csv`, under those names.
EpisodeTables = dict[str, list[dict[str, Any]]]


def count_segments(folder: Path) -> int:
    """How many segments have been begun in a run's folder of logs."""
    numbers = [int(path.name.rpartition(".")[2]) for path in folder.glob(f"{_EVENTS_PREFIX}*")]
    return max(numbers, default=0)


class SegmentWriter:
    """Writes a run's next segment: an event file, and a file with a line of JSON for each episode.

    `counted` gives how many bytes of each earlier file led to the state that this segment starts from. Scalars and
    episodes wait in memory, at most until `flush`, since they are far cheaper to encode in blocks.
    """

    def __init__(self, folder: Path, counted: dict[str, int], first_step: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.counted = counted
        self.number = count_segments(folder) + 1
        self.events = (folder / f"{_EVENTS_PREFIX}{self.number:06d}").open("xb")
        self.episodes = (folder / f"{_EPISODES_PREFIX}{self.number:06d}.jsonl").open("wb")
        self.events.write(version_record(time.time()) + purge_record(time.time(), first_step))
        self._waiting_points: list[tuple[int, float, str, float]] = []
        self._waiting_rows: list[tuple[str, dict[str, Any]]] = []

    def scalar(self, step: int, tag: str, value: float) -> None:
        """Logs a number."""
        self._waiting_points.append((step, time.time(), tag, value))
        if len(self._waiting_points) >= _MOST_WAITING:
            self._write_points()

    def record(self, record: bytes) -> None:
        """Logs a whole record of an event file."""
        self._write_points()
        self.events.write(record)

    def summary(self, step: int, summary: bytes) -> None:
        """Logs a serialised Summary, such as an image or a histogram."""
        self.record(summary_record(time.time(), step, summary))

    def copy(self, points: Points, attachments: Iterable[Attachment] = ()) -> None:
        """Logs what was read from another tool's files, with its own wall times."""
        for record in records_of(points, attachments):
            self.record(record)

    def episode(self, table: str, row: dict[str, Any]) -> None:
        """Adds a row to the table `episodes` or `evaluations`."""
        self._waiting_rows.append((table, row))
        if len(self._waiting_rows) >= _MOST_WAITING:
            self._write_rows()

    def flush(self) -> None:
        """Lets readers see what was written."""
        self._write_points()
        self._write_rows()
        self.events.flush()
        self.episodes.flush()

    def sync(self) -> dict[str, int]:
        """Makes what was written durable, and returns the bytes of each file that now count."""
        self.flush()
        files = (self.events, self.episodes)
        for file in files:
            os.fsync(file.fileno())
        return self.counted | {Path(file.name).name: file.tell() for file in files}

    def close(self) -> None:
        """Closes both files."""
        with self.events, self.episodes:
            self._write_points()
            self._write_rows()

    def _write_points(self) -> None:
        points, self._waiting_points = self._waiting_points, []
        if len(points) >= _SMALLEST_BLOCK:
            self.events.writelines(records_of(Points.from_rows(points), ()))
        else:
            self.events.writelines(scalar_record(when, step, tag, value) for step, when, tag, value in points)

    def _write_rows(self) -> None:
        rows, self._waiting_rows = self._waiting_rows, []
        if rows:
            # Each table's name starts with "e". A text cannot hold this separator, since its quotes are escaped.
            lines = json.dumps(rows)[1:-1].replace('}], ["e', '}]\n["e')
            self.episodes.write(f"{lines}\n".encode())


def segment_windows(folder: Path, counted: dict[str, int], warn: Callable[[str], None]) -> Iterator[Window]:
    """Reads a run's event files, a few MB at a time.

    :param folder: the run's folder of segments.
    :param counted: by file name, how many of its bytes belong to the run. Later ones are ignored.
    :param warn: is called with a message for each damaged part.
    """
    for path, size in event_files(folder, counted).items():
        yield from read_windows(path, warn, size)


def event_files(folder: Path, counted: dict[str, int]) -> dict[Path, int]:
    """The event files among those that `counted` names, in order, with their bytes that count."""
    return {folder / name: counted[name] for name in sorted(counted) if name.startswith(_EVENTS_PREFIX)}


def read_segments(folder: Path, counted: dict[str, int]) -> tuple[Points, list[Attachment], list[str]]:
    """All of `segment_windows` at once: the scalars, the attachments and the warnings."""
    warnings: list[str] = []
    windows = list(segment_windows(folder, counted, warnings.append))
    attachments = [attachment for window in windows for attachment in window.attachments]
    return Points.join([window.points for window in windows]), attachments, warnings


def episodes_after(folder: Path, counted: dict[str, int]) -> list[dict[str, Any]]:
    """Reads the training episodes that the last segment logged after a checkpoint.

    :param folder: the run's folder of segments.
    :param counted: by file name, how many bytes it had at that checkpoint.
    """
    name = max(name for name in counted if name.startswith(_EPISODES_PREFIX))
    with (folder / name).open("rb") as file:
        file.seek(counted[name])
        rows = []
        with suppress(ValueError):  # A kill may have cut the last line.
            for line in file:
                rows.append(json.loads(line))
    return [row for table, row in rows if table == "episodes"]


def episode_blocks(folder: Path, counted: dict[str, int]) -> Iterator[EpisodeTables]:
    """Reads a run's files of episodes, a block of whole lines at a time.

    :param folder: the run's folder of segments.
    :param counted: by file name, how many of its bytes belong to the run. Later ones are ignored.
    """
    for name in sorted(name for name in counted if name.startswith(_EPISODES_PREFIX)):
        with (folder / name).open("rb") as file:
            while block := file.read(min(_BLOCK_BYTES, counted[name] - file.tell())):
                block += file.readline(counted[name] - file.tell())
                tables = no_episodes()
                # One array parses faster than each line by itself.
                for table, row in json.loads(b"[" + b",".join(block.splitlines()) + b"]"):
                    tables[table].append(row)
                yield tables


def read_episodes(folder: Path, counted: dict[str, int]) -> EpisodeTables:
    """All of `episode_blocks` at once."""
    return joined_episodes(episode_blocks(folder, counted))


def no_episodes() -> EpisodeTables:
    return {"episodes": [], "evaluations": []}


def joined_episodes(blocks: Iterable[EpisodeTables]) -> EpisodeTables:
    tables = no_episodes()
    for block in blocks:
        for table, rows in block.items():
            tables[table] += rows
    return tables

"""The logs of Seedbed's own runs: two files for each process that trained, which are never edited."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedbed.logs.events.reader import Attachment, read_events
from seedbed.logs.events.writer import purge_record, scalar_record, summary_record, version_record
from seedbed.logs.points import Points

_EVENTS_PREFIX = "events.out.tfevents."
_EPISODES_PREFIX = "episodes."


def count_segments(folder: Path) -> int:
    """How many segments have been begun in a run's folder of logs."""
    numbers = [int(path.name.rpartition(".")[2]) for path in folder.glob(f"{_EVENTS_PREFIX}*")]
    return max(numbers, default=0)


class SegmentWriter:
    """Writes a run's next segment: an event file, and a file with a line of JSON for each episode.

    `counted` gives how many bytes of each earlier file led to the state that this segment starts from.
    """

    def __init__(self, folder: Path, counted: dict[str, int], first_step: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.counted = counted
        self.number = count_segments(folder) + 1
        self.events = (folder / f"{_EVENTS_PREFIX}{self.number:06d}").open("xb")
        self.episodes = (folder / f"{_EPISODES_PREFIX}{self.number:06d}.jsonl").open("wb")
        self.events.write(version_record(time.time()) + purge_record(time.time(), first_step))

    def scalar(self, step: int, tag: str, value: float) -> None:
        """Logs a number."""
        self.events.write(scalar_record(time.time(), step, tag, value))

    def summary(self, step: int, summary: bytes) -> None:
        """Logs a serialised Summary, such as an image or a histogram."""
        self.events.write(summary_record(time.time(), step, summary))

    def episode(self, table: str, row: dict[str, Any]) -> None:
        """Adds a row to the table `episodes` or `evaluations`."""
        self.episodes.write(json.dumps([table, row]).encode() + b"\n")

    def flush(self) -> None:
        """Lets readers see what was written."""
        self.events.flush()
        self.episodes.flush()

    def sync(self) -> dict[str, int]:
        """Makes what was written durable, and gives the bytes of each file that now count."""
        self.flush()
        files = (self.events, self.episodes)
        for file in files:
            os.fsync(file.fileno())
        return self.counted | {Path(file.name).name: file.tell() for file in files}

    def close(self) -> None:
        """Closes both files."""
        self.events.close()
        self.episodes.close()


def read_segments(folder: Path, counted: dict[str, int]) -> tuple[Points, list[Attachment], list[str]]:
    """Reads the counted bytes of a run's event files. Gives their scalars, their attachments and warnings."""
    names = sorted(name for name in counted if name.startswith(_EVENTS_PREFIX))
    logs = [read_events(folder / name, counted[name]) for name in names]
    attachments = [attachment for log in logs for attachment in log.attachments]
    warnings = [warning for log in logs for warning in log.warnings]
    return Points.join([log.points for log in logs]), attachments, warnings


def episodes_after(folder: Path, counted: dict[str, int]) -> list[dict[str, Any]]:
    """The episodes of training that the last of the counted segments went on to log."""
    name = max(name for name in counted if name.startswith(_EPISODES_PREFIX))
    with (folder / name).open("rb") as file:
        file.seek(counted[name])
        rows = []
        with suppress(ValueError):  # A kill may have cut the last line.
            for line in file:
                rows.append(json.loads(line))
    return [row for table, row in rows if table == "episodes"]


def read_episodes(folder: Path, counted: dict[str, int]) -> dict[str, list[dict[str, Any]]]:
    """Reads the counted bytes of a run's files of episodes. Gives the rows of `episodes` and of `evaluations`."""
    tables: dict[str, list[dict[str, Any]]] = {"episodes": [], "evaluations": []}
    for name in sorted(name for name in counted if name.startswith(_EPISODES_PREFIX)):
        with (folder / name).open("rb") as file:
            lines = file.read(counted[name]).splitlines()
        # One array parses faster than each line by itself.
        for table, row in json.loads(b"[" + b",".join(lines) + b"]"):
            tables[table].append(row)
    return tables

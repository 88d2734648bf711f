"""The logs of Seedbed's own runs: two files for each process that trained, which are never edited."""

import json
import os
import time
from pathlib import Path
from typing import Any

from seedbed.logs.events.reader import Attachment, read_events
from seedbed.logs.events.writer import purge_record, scalar_record, summary_record, version_record
from seedbed.logs.points import Points

_EVENTS, _EPISODES = "events.out.tfevents.", "episodes."


def count_segments(folder: Path) -> int:
    return max((int(path.suffix[1:]) for path in folder.glob(f"{_EVENTS}*")), default=0)


class SegmentWriter:
    def __init__(self, folder: Path, counted: dict[str, int], first_step: int) -> None:
        """`counted` gives how many bytes of each earlier file led to the state that this segment starts from."""
        folder.mkdir(parents=True, exist_ok=True)
        self.counted = counted
        self.number = count_segments(folder) + 1
        self.events = (folder / f"{_EVENTS}{self.number:06d}").open("xb")
        self.episodes = (folder / f"{_EPISODES}{self.number:06d}.jsonl").open("wb")
        self.events.write(version_record(time.time()) + purge_record(time.time(), first_step))

    def scalar(self, step: int, tag: str, value: float) -> None:
        self.events.write(scalar_record(time.time(), step, tag, value))

    def summary(self, step: int, summary: bytes) -> None:
        self.events.write(summary_record(time.time(), step, summary))

    def episode(self, table: str, row: dict[str, Any]) -> None:
        self.episodes.write(json.dumps([table, row]).encode() + b"\n")

    def flush(self) -> None:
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
        self.events.close()
        self.episodes.close()


def read_segments(folder: Path, counted: dict[str, int]) -> tuple[Points, list[Attachment], list[str]]:
    """Scalars, attachments and warnings."""
    names = sorted(name for name in counted if name.startswith(_EVENTS))
    logs = [read_events(folder / name, counted[name]) for name in names]
    attachments = [attachment for log in logs for attachment in log.attachments]
    return Points.join([log.points for log in logs]), attachments, [text for log in logs for text in log.warnings]


def read_episodes(folder: Path, counted: dict[str, int]) -> dict[str, list[dict[str, Any]]]:
    tables: dict[str, list[dict[str, Any]]] = {"episodes": [], "evaluations": []}
    for name in sorted(name for name in counted if name.startswith(_EPISODES)):
        with (folder / name).open("rb") as file:
            for table, row in json.loads(b"[" + b",".join(file.read(counted[name]).splitlines()) + b"]"):
                tables[table].append(row)
    return tables

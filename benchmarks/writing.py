"""Seedbed's own writers of event files and CSV, each beside the plain library call.

Every contender runs in a new process, as a job does, and its imports are timed apart from its work.
"""

import csv
import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common import in_new_process, print_header, print_row, scratch, spread
from seedbed.logs.points import Point, Points

POINTS = 50_000
TAGS = [f"train/series_{number}" for number in range(10)]
REPEATS = 5
EPISODE_COLUMNS = ["step", "return", "length"]


def make_points() -> Points:
    index = np.arange(POINTS)
    values = np.random.default_rng(0).normal(size=POINTS).astype(np.float32)
    return Points.of(TAGS, index % len(TAGS), index // len(TAGS) * 20, 1.7e9 + index / 100, values)


def each_point(points: Points) -> Iterator[tuple[int, float, str, float]]:
    tags = [points.tags[code] for code in points.tag.tolist()]
    return zip(points.step.tolist(), points.wall_time.tolist(), tags, points.value.tolist(), strict=True)


def episodes(points: Points) -> Iterator[dict[str, float]]:
    for step, value in zip(points.step.tolist(), points.value.tolist(), strict=True):
        yield {"step": step, "return": value, "length": 20}


def seedbed_events(path: Path, points: Points) -> None:
    from seedbed.logs.events.writer import write_events

    write_events(path, points)


def protobuf_events(path: Path, points: Points) -> None:
    """What the trainer does: TensorBoard's Event class, and google-crc32c for the checksums."""
    from seedbed.logs.events.writer import scalar_record

    with path.open("wb") as file:
        for step, wall_time, tag, value in each_point(points):
            file.write(scalar_record(wall_time, step, tag, value))


def tensorboard_events(path: Path, points: Points) -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    with path.open("wb") as file:
        writer = RecordWriter(file)
        for step, wall_time, tag, value in each_point(points):
            event = Event(wall_time=wall_time, step=step)
            event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())


def seedbed_scalars(path: Path, points: Points) -> None:
    from seedbed.logs.csv_writer import write_scalars

    write_scalars(path, points)


def csv_scalars(path: Path, points: Points) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Point._fields)
        writer.writerows((step, f"{wall_time:.6f}", tag, value) for step, wall_time, tag, value in each_point(points))


def as_frame(points: Points):
    import pandas as pd

    tags = pd.Categorical.from_codes(points.tag, points.tags)
    return pd.DataFrame({"step": points.step, "wall_time": points.wall_time, "tag": tags, "value": points.value})


def pandas_scalars(path: Path, points: Points) -> None:
    frame = as_frame(points)
    frame["wall_time"] = frame["wall_time"].map("{:.6f}".format)
    frame.to_csv(path, index=False)


def seedbed_progress(path: Path, points: Points) -> None:
    from seedbed.logs.csv_writer import write_progress

    write_progress(path, points)


def pandas_progress(path: Path, points: Points) -> None:
    frame = as_frame(points)
    frame["repeat"] = frame.groupby(["tag", "step"], observed=True).cumcount()
    table = frame.pivot(index=["step", "repeat"], columns="tag", values="value")
    table.insert(0, "wall_time", frame.groupby(["step", "repeat"])["wall_time"].first().map("{:.6f}".format))
    table.droplevel("repeat").to_csv(path)


def seedbed_rows(path: Path, points: Points) -> None:
    from seedbed.logs.csv_writer import write_rows

    write_rows(path, EPISODE_COLUMNS, episodes(points))


def csv_rows(path: Path, points: Points) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, EPISODE_COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(episodes(points))


class Contender(NamedTuple):
    name: str
    write: Callable[[Path, Points], None]
    # What a job has to import for it, beyond NumPy.
    modules: list[str]


EVENT_WRITER = ["seedbed.logs.events.writer"]
RECORD_WRITER = ["tensorboard.compat.proto.event_pb2", "tensorboard.summary.writer.record_writer"]
CSV_WRITER = ["seedbed.logs.csv_writer"]
# Seedbed comes first for each file.
CONTENDERS = {
    "events": [
        Contender("Seedbed", seedbed_events, EVENT_WRITER),
        Contender("protobuf and crc32c, a record at a time", protobuf_events, EVENT_WRITER),
        Contender("protobuf and RecordWriter", tensorboard_events, RECORD_WRITER),
    ],
    "scalars.csv": [
        Contender("Seedbed", seedbed_scalars, CSV_WRITER),
        Contender("`csv`", csv_scalars, []),
        Contender("pandas", pandas_scalars, ["pandas"]),
    ],
    "progress.csv": [
        Contender("Seedbed", seedbed_progress, CSV_WRITER),
        Contender("pandas", pandas_progress, ["pandas"]),
    ],
    "episodes.csv": [
        Contender("Seedbed", seedbed_rows, CSV_WRITER),
        Contender("`csv`", csv_rows, []),
    ],
}


def cpu_milliseconds(file: str, index: int, output: str) -> dict[str, float]:
    contender = CONTENDERS[file][index]
    points = make_points()
    started = time.process_time()
    for module in contender.modules:
        importlib.import_module(module)
    imported = time.process_time()
    contender.write(Path(output), points)
    return {"imports": 1000 * (imported - started), "writing": 1000 * (time.process_time() - imported)}


def compare(file: str, folder: Path) -> None:
    contenders = CONTENDERS[file]
    outputs = [folder / f"{index}-{file}" for index in range(len(contenders))]
    imports: list[list[float]] = [[] for _ in contenders]
    writing: list[list[float]] = [[] for _ in contenders]
    for _ in range(REPEATS):
        for index, output in enumerate(outputs):
            measured = in_new_process(cpu_milliseconds, file, index, output).answer
            imports[index].append(measured["imports"])
            writing[index].append(measured["writing"])
    if file.endswith(".csv"):
        assert len({output.read_bytes() for output in outputs}) == 1, f"the contenders' {file} differ"
    for index, contender in enumerate(contenders):
        ratios = [theirs / ours for theirs, ours in zip(writing[index], writing[0], strict=True)]
        print_row(
            f"{file}: {contender.name}",
            f"{statistics.median(imports[index]):.0f}",
            spread(writing[index], ".0f", ""),
            spread(ratios) if index > 0 else "",
        )


if __name__ == "__main__":
    print_header(f"{POINTS:,} points", "Imports, CPU ms", "Writing, CPU ms", "Writing time against Seedbed")
    with scratch() as root:
        for name in CONTENDERS:
            compare(name, root)

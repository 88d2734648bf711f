"""Writes event files with TensorBoard's own code, so that the reader is never tested against our writer alone."""

from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from seedbed.importers.options import ReadOptions
from seedbed.importers.sources import read_logs
from seedbed.logs.merge import merge_logs


def scalar(tag, step, value=None):
    event = Event(step=step)
    event.summary.value.add(tag=tag, simple_value=step if value is None else value)
    return event


def series(steps, tags=("r",), value=None):
    return [scalar(tag, step, value) for step in steps for tag in tags]


def purge(step):
    return Event(step=step, session_log=SessionLog(status=SessionLog.START))


def write(path, events, started=1000.0):
    path = Path(path)
    if "tfevents" not in path.name:
        path = path.with_name(f"events.out.tfevents.{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = RecordWriter(file)
        for number, event in enumerate([Event(file_version="brain.Event:2"), *events]):
            event.wall_time = started + number
            writer.write(event.SerializeToString())
    return path


def merge(*files, on_restart=None):
    """Each of `files` is a list of events, written after the one before."""
    paths = [write(f"run/{number}", events, 1e6 * (number + 1)) for number, events in enumerate(files)]
    return merge_logs(read_logs(paths, ReadOptions())[0], on_restart)


def by_tag(points):
    """Each tag's points, as pairs of step and value."""
    pairs = {}
    for tag in points.rows_by_tag():
        steps, values = points.series(tag)
        pairs[tag] = list(zip(steps.tolist(), values.tolist(), strict=True))
    return pairs

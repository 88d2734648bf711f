import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.util.tensor_util import make_tensor_proto

from event_files import by_tag, scalar, series, write
from seedbed.logs.events.framing import frame, header
from seedbed.logs.events.reader import read_events
from seedbed.logs.events.writer import scalar_record, summary_record, write_events
from seedbed.logs.points import Points

ROWS = st.lists(
    st.tuples(
        st.integers(0, 300) | st.integers(-(2**63), 2**63 - 1),
        st.sampled_from(["a", "b", "é/=1+1", "x" * 200]),
        st.floats(width=32, allow_nan=False),
    ),
    max_size=40,
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(rows=ROWS, copies=st.sampled_from([1, 10]))
def test_reader_and_writer_agree_with_tensorboard(rows, copies):
    rows = rows * copies
    points = read_events(write("theirs", [scalar(tag, step, value) for step, tag, value in rows])).points
    assert (
        list(zip(points.step.tolist(), (points.tags[t] for t in points.tag), points.value.tolist(), strict=True))
        == rows
    )
    write_events(Path("ours"), points)
    events = list(LegacyEventFileLoader("ours").Load())[1:]
    assert [(e.step, e.summary.value[0].tag, e.summary.value[0].simple_value) for e in events] == rows
    assert [event.wall_time for event in events] == [1001.0 + number for number in range(len(rows))]


def test_single_records_are_read_by_tensorboard():
    summary = scalar("long" * 100, 0, 7.0).summary.SerializeToString()
    Path("ours").write_bytes(
        scalar_record(5.0, 0, "zero", 0.0) + scalar_record(6.0, -1, "huge", -1e300) + summary_record(7.0, 3, summary)
    )
    events = LegacyEventFileLoader("ours").Load()
    assert [(e.wall_time, e.step, e.summary.value[0].tag, e.summary.value[0].simple_value) for e in events] == [
        (5.0, 0, "zero", 0.0),
        (6.0, -1, "huge", -np.inf),
        (7.0, 3, "long" * 100, 7.0),
    ]


def test_nothing_is_downsampled():
    write_events(
        Path("big"), Points.of(["r"], np.zeros(150_000), np.arange(150_000), np.ones(150_000), np.arange(150_000))
    )
    assert read_events(Path("big")).points.value.tolist() == list(range(150_000))


def test_many_tags_of_one_length_stay_apart():
    tags = [f"layer/{number:03}" for number in range(100)]
    assert by_tag(read_events(write("a", series([1, 2], tags))).points) == {tag: [(1, 1), (2, 2)] for tag in tags}


def tensor(tag, value, plugin, step=1):
    event = Event(step=step)
    event.summary.value.add(tag=tag, tensor=make_tensor_proto(value)).metadata.plugin_data.plugin_name = plugin
    return event


def test_tensors_are_scalars_and_nothing_else_becomes_a_zero():
    numbers = {
        "f4": np.float32(0.5),
        "f8": np.float64(0.1),
        "i8": np.int64(-7),
        "f2": np.float16(1.5),
        "yes": np.bool_(True),
    }
    events = [tensor(tag, value, "scalars", step) for step in range(10) for tag, value in numbers.items()]
    events += [
        tensor("note", "hello", "text"),
        tensor("weights", np.zeros((1, 3)), "histograms"),
        Event(graph_def=b"graph"),
    ]
    events.append(Event())
    events[-1].summary.ParseFromString(hparams.hparams_pb({"rate": 0.1}).SerializeToString())
    log = read_events(write("a", events))
    assert by_tag(log.points) == {tag: [(step, float(value)) for step in range(10)] for tag, value in numbers.items()}
    assert [each.tag for each in log.attachments] == ["note", "weights", "_hparams_/session_start_info"]


def record_starts(path):
    return (read_events(path).offsets - 27).tolist()


def test_a_cut_file_gives_its_intact_records_and_a_warning():
    path = write("a", series(range(1, 101)))
    last = record_starts(path)[-1]
    path.write_bytes(path.read_bytes()[:-5])
    log = read_events(path)
    assert log.points.step.tolist() == list(range(1, 100))
    assert log.warnings[0].startswith(f"{path}: byte {last}: the file is cut")


def test_any_changed_byte_costs_only_its_record():
    path = write("a", series(range(1, 101)))
    data, starts = path.read_bytes(), record_starts(path)
    for place in range(starts[49], starts[50]):
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :])
        log = read_events(path)
        assert log.points.step.tolist() == [step for step in range(1, 101) if step != 50]
        assert [warning.split(": ")[:2] for warning in log.warnings] == [[str(path), f"byte {starts[49]}"]]


@pytest.mark.parametrize("filler", [b"\0", b"x"])
def test_the_record_after_a_gap_is_found_wherever_a_window_ends(filler):
    before, after = scalar_record(1.0, 1, "r", 1.0), scalar_record(2.0, 2, "r", 2.0)
    for gap in [*range(4070, 4110), 100_000]:
        Path("a").write_bytes(before + filler * gap + after)
        log = read_events(Path("a"))
        assert log.points.step.tolist() == [1, 2]
        assert log.warnings[0].endswith(f"; {gap} bytes were skipped.")


def test_fuzzed_files_cause_no_crash_no_invented_point_and_no_huge_allocation():
    generator, path = (
        random.Random(0),
        write("a", [*series(range(1, 60), ("r", "other")), tensor("t", np.float32(1), "scalars")]),
    )
    clean = path.read_bytes()
    payload = tensor("t", np.float32(1), "scalars").SerializeToString()
    tracemalloc.start()
    for _ in range(300):
        data, forged = bytearray(clean), generator.random() < 0.4
        for _ in range(generator.randint(1, 5)):
            at = generator.randrange(len(data))
            length = generator.choice([0, 7, 2**20, 2**31, 2**40, 2**64 - 1])
            junk = generator.choice(
                [header(length), length.to_bytes(8, "little"), bytes(500), generator.randbytes(30), b""]
            )
            if forged:  # Right checksums around a payload that is no event.
                junk = (
                    frame(bytes(byte if generator.random() < 0.9 else generator.randrange(256) for byte in payload)) * 9
                )
            data[at : at + generator.choice([0, 1, 50])] = junk
        path.write_bytes(data)
        points = read_events(path).points
        assert all(step == value for step, value in by_tag(points).get("other", []))
        assert len(points) > 60
    assert tracemalloc.get_traced_memory()[1] < 20_000_000
    tracemalloc.stop()


@pytest.mark.parametrize(
    "data", [b"", bytes(100_000), header(900_000) * 100_000], ids=["empty", "zeros", "forged headers"]
)
def test_a_file_without_records_gives_no_points(data):
    Path("a").write_bytes(data)
    log = read_events(Path("a"))
    assert (len(log.points), bool(log.warnings)) == (0, bool(data))

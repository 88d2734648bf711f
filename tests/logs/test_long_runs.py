"""A run is published a block at a time. The size of the blocks changes no byte, and that of the run no memory."""

import json
import shutil
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import seedbed
from helpers import ON_POLICY, TINY, carry_out
from seedbed.config.experiment import expand
from seedbed.logs.blocks import PointFile
from seedbed.logs.csv_writer import write_progress
from seedbed.logs.events.reader import read_events
from seedbed.logs.points import Points
from seedbed.logs.segments import SegmentWriter, read_segments
from seedbed.plan.plan import plan_experiment
from seedbed.plan.publishing import publishing_jobs
from seedbed.steps.export_csv import export_csv
from seedbed.steps.merge_events import merge_events
from seedbed.store.reading import holds_whole_run, open_run, read_run
from seedbed.trackers.rows import rows_of

SMALL = TINY | {"steps": 32, "agents": {"ppo": {"engine": "fast", "params": ON_POLICY}}, "precheck": False}
RUN = Path("results/tiny/runs/CartPole-v1/ppo/seed-0")
# A serialised Summary with the tag "note" and an empty image.
PICTURE = b'\n\x08\n\x04note"\x00'


def use_blocks_of(monkeypatch, points, page):
    for name, size in {
        "logs.events.framing._WINDOW_BYTES": 60 * points,
        "logs.segments._BLOCK_BYTES": 30 * points,
        "logs.blocks._BLOCK_POINTS": points,
        "logs.events.writer._BLOCK_POINTS": points,
        "logs.csv_writer._BLOCK_POINTS": points,
        "logs.csv_writer._BLOCK_CELLS": points,
        "logs.progress_rows._BLOCK_POINTS": points,
        "logs.sorting._BATCH_RECORDS": points,
        "logs.sorting._PAGE_RECORDS": page,
        "trackers.rows._BLOCK_POINTS": points,
    }.items():
        monkeypatch.setattr(f"seedbed.{name}", size)


@pytest.fixture
def merge():
    """The merge_events job of a run that has been trained and published."""
    plan = plan_experiment(expand(SMALL))
    carry_out(plan)
    return publishing_jobs(plan).runs[0].merge


def add_segment(run, episodes, key="distance"):
    """Two episodes end at each step, and a callback logs at step 0 all along."""
    result = json.loads((run.folder / "result.json").read_text())
    segment = SegmentWriter(run.segments, result["logs"], result["steps"] + 1)
    for number in range(episodes):
        step = result["steps"] + 1 + number // 2
        segment.episode("episodes", {"step": step, "return": number / 8, "length": 1, f"info/{key}": -number})
        segment.scalar(step, "episode/return", number / 8)
        segment.scalar(0, f"callback/{key}", number)
        if number % 10 == 0:
            segment.summary(step, PICTURE)
    result |= {"logs": segment.sync(), "steps": step}
    segment.close()
    (run.folder / "result.json").write_text(json.dumps(result))


def publish(merge):
    merge_events(merge)
    export_csv(merge.export())


def published():
    return {path.name: path.read_bytes() for path in RUN.iterdir()}


def test_the_size_of_the_blocks_changes_no_published_byte(merge, monkeypatch):
    run = merge.source.run
    add_segment(run, 40)
    add_segment(run, 30, key="late")
    publish(merge)
    whole, rows = published(), rows_of(read_run(run).points)
    lines = whole["episodes.csv"].decode().splitlines()
    assert (lines[0], lines[-1]) == ("step,return,length,info/distance,info/late", "67,3.625,1,,-29")
    assert [each.tag for each in read_events(RUN / "events.out.tfevents.merged").attachments] == ["note"] * 7

    use_blocks_of(monkeypatch, points=6, page=2)
    shutil.rmtree(RUN)
    publish(merge)
    assert published() == whole
    assert rows_of(open_run(run)) == rows
    loaded = Points.join(list(PointFile(merge.layout.points(merge.key))))
    stored, _, _ = read_segments(run.segments, run.result().logs)
    assert loaded.tags == stored.tags
    for column in ("tag", "step", "wall_time", "value"):
        np.testing.assert_array_equal(getattr(loaded, column), getattr(stored, column))

    # As the last copy, the event file is read back.
    shutil.rmtree(run.folder)
    (RUN / "progress.csv").unlink()
    publish(merge)
    assert published() == whole


@pytest.mark.parametrize(("points", "page"), [(1, 1), (4, 2), (15, 5), (120, 8), (1000, 10)])
@pytest.mark.parametrize("distinct_steps", [1, 5, 200])
def test_progress_has_its_rows_in_order_however_the_steps_go(monkeypatch, points, page, distinct_steps):
    use_blocks_of(monkeypatch, points, page)
    generator = np.random.default_rng(0)
    steps, tags = generator.integers(distinct_steps, size=120) - 2, generator.integers(3, size=120)
    rows, seen = {}, Counter()
    for number, (step, tag) in enumerate(zip(steps, tags, strict=True)):
        row = rows.setdefault((step, seen[step, tag]), [str(step), f"{number:.6f}", "", "", ""])
        row[4 - tag] = repr(number / 2)
        seen[step, tag] += 1

    write_progress(Path("a.csv"), Points.of(["c", "b", "a", "unused"], tags, steps, range(120), np.arange(120) / 2))
    assert Path("a.csv").read_text().splitlines() == [
        "step,wall_time,a,b,c",
        *(",".join(rows[k]) for k in sorted(rows)),
    ]


@pytest.mark.parametrize("name", ["events.out.tfevents.000002", "episodes.000002.jsonl"])
def test_damage_in_the_last_block_touches_no_file(merge, monkeypatch, capsys, name):
    run = merge.source.run
    before = published()
    add_segment(run, 40)
    use_blocks_of(monkeypatch, points=6, page=2)
    (run.segments / name).write_bytes((run.segments / name).read_bytes()[:-3] + b"\0\0\0")
    assert not holds_whole_run(run, run.result().digest)

    publish(merge)
    assert "is damaged" in capsys.readouterr().err and published() == before
    shutil.rmtree(RUN)
    with pytest.raises(seedbed.UserError, match="this stored run is damaged"):
        merge_events(merge)
    assert not RUN.exists()


def test_memory_does_not_grow_with_the_run(merge, monkeypatch):
    run = merge.source.run
    use_blocks_of(monkeypatch, points=500, page=50)
    # Paths intern their parts, and that table's rare doubling would count as megabytes.
    monkeypatch.setattr("sys.intern", str)

    def peaks():
        found = []
        for step in (merge_events, lambda job: export_csv(job.export()), lambda job: holds_whole_run(run, "")):
            tracemalloc.start()
            try:
                step(merge)
                found.append(tracemalloc.get_traced_memory()[1])
            finally:
                tracemalloc.stop()
        return np.array(found)

    add_segment(run, 1000)
    peaks()  # From the second time on, the steps also hash the files that they replace.
    short = peaks()
    add_segment(run, 9000)
    growth = peaks() - short
    # Less than the points' values alone would take.
    assert (growth < 9000 * 2 * 8).all()
    assert (RUN / "episodes.csv").read_text().count("\n") > 10_000

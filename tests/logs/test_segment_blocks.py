"""What a segment's writer keeps for a block reaches its files whole and in order."""

from contextlib import closing
from pathlib import Path

import pytest

from seedbed.logs.events.writer import scalar_record
from seedbed.logs.segments import SegmentWriter, read_episodes, read_segments


@pytest.mark.parametrize("count", [3, 12_000])
def test_scalars_and_episodes_keep_their_order(count):
    rows = [{"step": step, "return": step / 4, 'info/}], ["episodes", {': 1, "info/}], [": 2} for step in range(count)]
    with closing(SegmentWriter(Path("logs"), {}, first_step=0)) as segment:
        for row in rows:
            segment.scalar(row["step"], "return", row["return"])
            segment.episode("episodes", row)
        segment.record(scalar_record(1.0, count, "return", -1.0))
        segment.episode("evaluations", rows[0])
        counted = segment.sync()
    points, _, warnings = read_segments(Path("logs"), counted)
    assert (points.step.tolist(), warnings) == (list(range(count + 1)), [])
    assert points.value.tolist() == [row["return"] for row in rows] + [-1]
    assert read_episodes(Path("logs"), counted) == {"episodes": rows, "evaluations": rows[:1]}
    assert len(Path("logs/episodes.000001.jsonl").read_text().splitlines()) == count + 1

import os
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from event_files import by_tag, merge, purge, scalar, series, write
from seedbed.errors import UserError
from seedbed.importers.options import ReadOptions
from seedbed.importers.sources import read_logs
from seedbed.logs.merge import merge_logs
from texts import numbers_after, numbers_in

A, B = 1.0, 2.0


def points(steps, value):
    return [(step, value) for step in steps]


def test_a_resume_drops_what_lay_ahead_in_all_tags():
    first = sorted(
        [*series(range(10, 151, 10), value=A), *series([50, 100, 150], ["only"], A)], key=lambda event: event.step
    )
    merged = merge(first, series([110, 120, 130], value=B))
    assert by_tag(merged.points) == {
        "r": points(range(10, 101, 10), A) + points([110, 120, 130], B),
        "only": points([50, 100], A),
    }
    assert numbers_in(merged.warnings[0])[-2:] == [110, 6]  # The step, and the points that were dropped.


@pytest.mark.parametrize("same_file", [True, False])
def test_a_purge_marker_cuts_every_tag(same_file):
    first, second = series(range(10), ("a", "b"), A), [purge(5), *series([7], ["a"], B)]
    merged = merge(first + second) if same_file else merge(first, second)
    assert by_tag(merged.points) == {"a": [*points(range(5), A), (7, B)], "b": points(range(5), A)}


def test_a_restart_is_ambiguous_and_offset_moves_every_tag_alike():
    steps = range(0, 101, 10)
    files = (
        series(steps, value=A) + series(steps[:9], ["short"], A),
        series(steps, ("r", "new"), B) + series(steps[:9], ["short"], B),
    )
    with pytest.raises(UserError) as raised:
        merge(*files)
    assert all(
        text in str(raised.value)
        for text in (
            "tfevents.0: steps 0 to 100",
            "tfevents.1: steps 0 to 100",
            "offset",
            "latest",
            "longest",
            "resume",
        )
    )
    merged = merge(*files, series([110], value=B), on_restart="offset")
    assert by_tag(merged.points) == {
        "r": points(steps, A) + points(range(100, 211, 10), B),
        "short": points(steps[:9], A) + points(range(100, 181, 10), B),
        "new": points(range(100, 201, 10), B),
    }
    assert numbers_after("offset shifted", merged.warnings[0]) == [100]


@pytest.mark.parametrize("mode", [None, "offset", "latest"])
def test_a_tag_that_restarts_while_others_go_on_keeps_its_points(mode):
    def part(number):
        steps = range(0, 1000, 100)
        return [each for step in steps for each in (scalar("on", step + 1000 * number), scalar("loss", step, number))]

    merged = merge(part(0), part(1), part(2), on_restart=mode)
    found = by_tag(merged.points)
    assert [step for step, _ in found["on"]] == list(range(0, 3000, 100))
    if mode == "latest":
        assert found["loss"] == points(range(0, 1000, 100), 2)
    else:
        assert found["loss"] == [(900 * part + step, part) for part in range(3) for step in range(0, 1000, 100)]
    assert numbers_in(merged.warnings[0].partition(" loss ")[2])[0] == 0


def test_a_rare_tag_that_logs_its_last_step_again_has_not_restarted():
    first = series(range(0, 101, 10), ["on"]) + series([0, 100], ["eval"], A)
    merged = merge(first, series([110], ["on"]) + series([100, 200], ["eval"], B))
    assert by_tag(merged.points)["eval"] == [(0, A), (100, B), (200, B)]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("latest", points([2, 3], B)), ("longest", points(range(1, 100), A)), ("resume", [(1, A), (2, B), (3, B)])],
)
def test_a_short_attempt_never_silently_replaces_a_long_one(mode, expected):
    files = series(range(1, 100), value=A), series([2, 3], value=B)
    with pytest.raises(UserError, match="starts again"):
        merge(*files)
    merged = merge(*files, on_restart=mode)
    assert by_tag(merged.points) == {"r": expected}
    assert "dropped" in merged.warnings[0]


def test_equal_steps_in_a_row_are_all_kept():
    assert by_tag(merge([scalar("r", 5, 1), scalar("r", 5, 2), scalar("r", 6, 3)]).points) == {
        "r": [(5, 1), (5, 2), (6, 3)]
    }


def test_the_contents_decide_the_order_not_names_or_modification_times():
    later, earlier = write("run/1", series([3, 4]), started=2000), write("run/2", series([1, 2]), started=1000)
    os.utime(later, (1, 1))
    merged = merge_logs(read_logs([later, earlier], ReadOptions())[0])
    assert (merged.points.step.tolist(), merged.warnings) == ([1, 2, 3, 4], [])
    assert merged.wall_spans == [(1001, 1002), (2001, 2002)]


@settings(max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data(), periods=st.lists(st.integers(1, 4), max_size=3), marked=st.booleans(), one_file=st.booleans())
def test_a_run_cut_and_resumed_at_random_merges_to_the_unbroken_run(data, periods, marked, one_file):
    def logged(start, end, sign=1):
        return [
            scalar(f"t{n}", step, sign * step)
            for step in range(start, end)
            for n, period in enumerate([1, *periods])
            if step % period == 0
        ]

    # Without a marker, a resume within the first tenth cannot be told from a restart.
    resumes = sorted(data.draw(st.sets(st.integers(1 if marked else 20, 99), max_size=4)))
    files = []
    for start, end in zip([0, *resumes], [*resumes, 100], strict=True):
        lost = data.draw(st.sampled_from([0, 2, 5, 30])) if end < 100 else 0
        marker = [purge(start)] if marked else []
        files.append(marker + logged(start, end) + logged(end, end + lost, sign=-1))
    shutil.rmtree("run", ignore_errors=True)
    merged = merge([event for events in files for event in events]) if one_file else merge(*files)
    assert by_tag(merged.points) == by_tag(merge(logged(0, 100)).points)

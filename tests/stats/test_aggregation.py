"""From runs in memory to findings, and from findings to files."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from seedbed.logs.points import Points
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.drawing import draw_figures
from seedbed.reporting.figures.threshold import time_to_threshold
from seedbed.reporting.html.report import render_report
from seedbed.reporting.html.video import Video
from seedbed.reporting.tables import write_tables
from seedbed.stats.aggregation import aggregate
from seedbed.stats.games import GameSeed
from seedbed.stats.runs.run_data import RunData, RunOrigin
from seedbed.stats.runs.series import Scalars
from seedbed.stats.study import AnalysisSettings, EnvSettings, Study, SweepPoint
from seedbed.status import Status, StopReason
from seedbed.threshold import Threshold
from texts import numbers_in

REWARD = "eval/mean_reward"
STUDY = Study(
    name="study",
    seedbed_version="1",
    analysis=AnalysisSettings(
        tags=[REWARD],
        smooth=1,
        x="step",
        interval="t",
        baseline=None,
        show_runs=False,
        labels={},
        order=[],
        formats=["png"],
    ),
    envs={"e": EnvSettings(threshold=Threshold(REWARD, 5))},
    agents=["a", "b"],
    sweep_points={},
    imported_scores=[],
    warnings=[],
)


def run(agent, seed, returns, status=Status.FINISHED, env="e", **fields):
    """A run that logged one of the returns every 10 steps."""
    points = Points.from_rows((10 * (index + 1), 0.0, REWARD, value) for index, value in enumerate(returns))
    score = returns[-1] if status == Status.FINISHED else None
    return RunData(env, agent, seed, status, Scalars.of(points), steps=10 * len(returns), score=score, **fields)


@pytest.mark.parametrize(("room", "expected_reads"), [(100, [1, 1, 1]), (2, [1, 2, 2])])
def test_runs_are_read_once_unless_their_env_has_too_many_points(monkeypatch, room, expected_reads):
    monkeypatch.setattr("seedbed.stats.aggregation._MOST_POINTS_WAITING", room)
    reads = Counter()

    def counted(data):
        def blocks():
            reads[data.agent] += 1
            return data.points.blocks()

        return replace(data, points=Scalars(blocks))

    groups = ([counted(run(agent, 0, [1, last]))] for last, agent in enumerate("abc"))
    findings = aggregate(replace(STUDY, agents=list("abc")), groups, [], 0)
    assert list(reads.values()) == expected_reads
    assert [band.shown().mean[-1] for band in findings.curves["e"][REWARD].values()] == [0, 1, 2]


def test_runs_that_a_stop_rule_ended_share_one_warning():
    groups = [
        [run(agent, seed, [6] * (seed + 1), stop_reason=StopReason.THRESHOLD) for seed in (0, 1)] for agent in "ab"
    ]
    (warning,) = aggregate(STUDY, groups, [], 0).warnings
    assert "stop rule" in warning and numbers_in(warning) == [4]


def test_the_threshold_figure_and_table_give_the_same_counts():
    runs = [
        run("a", 0, [1, 6]),
        run("a", 1, [1, 2]),
        run("a", 2, [1], Status.DIVERGED),
        run("a", 3, [9], Status.PAUSED),
    ]
    findings = aggregate(STUDY, [runs], [], 0)
    write_tables(Path("tables"), findings)
    assert Path("tables/thresholds.csv").read_text().splitlines() == [
        "env,agent,n,reached,censored,median_steps,median_seconds,note,still_there",
        'e,a,3,1,2,,,"partial; 1 diverged; fewer than half got there",1',
    ]
    [legend] = Canvas(findings).draw(time_to_threshold, "e").subfigs[0].legends
    assert [numbers_in(text.get_text()) for text in legend.get_texts()] == [[1, 3, 1]]


def test_games_join_their_seeds_and_count_the_unfinished():
    def game_seed(seed, finished):
        table = pd.DataFrame({"round": [0, 1]})
        roles = [run(role, seed, [seed, seed], env="g") for role in ("cat", "mouse")]
        return GameSeed("g", seed, "psro", "return", finished, ["odd"], table, table, table, roles)

    findings = aggregate(STUDY, [[run("a", 0, [1])]], [game_seed(0, True), game_seed(4, False)], planned_games=3)
    assert numbers_in(findings.partial) == [2, 4]
    assert findings.games["g"].rounds["seed"].tolist() == [0, 0, 4, 4]
    assert findings.agents == ["a", "b", "cat", "mouse"]
    assert findings.curves["g"][REWARD]["mouse"].shown().mean.tolist() == [2, 2]
    assert "g, seed 4: odd" in findings.warnings


def test_workers_draw_a_sweep_and_the_report_shows_provenance_and_videos():
    points = {"a": SweepPoint("ppo", {"gamma": "0.9"}), "b": SweepPoint("ppo", {"gamma": "0.99"})}
    groups = [
        [run(agent, seed, [1, seed], origin=RunOrigin({}, {}, {"commit": f"c{seed}"})) for seed in range(2)]
        for agent in points
    ]
    findings = aggregate(replace(STUDY, sweep_points=points), groups, [], 0)
    draw_figures(findings, Path("plots"), Path("previews"), processes=2)
    drawn = {path.stem for path in Path("plots").rglob("*.png")}
    assert drawn == {"scores", "curve-eval-mean_reward", "improvement", "threshold", "sweep-ppo-gamma"}

    Path("a.mp4").write_bytes(b"abc")
    videos = [Video("first", file="a.mp4"), Video("second", warning="No video of second")]
    report = render_report(findings, Path(), Path("previews"), videos)
    assert report.count('<img src="data:image/png') == 5
    assert "<td>git commit</td><td>c0, c1</td>" in report
    assert "data:video/mp4;base64,YWJj" in report and "<li>No video of second</li>" in report


def test_the_job_that_makes_the_tables_does_not_import_matplotlib():
    script = "import sys, seedbed.steps.aggregate; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"

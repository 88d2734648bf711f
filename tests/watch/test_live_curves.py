"""What the live page draws, beside what the report draws from the same runs."""

import shutil
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml

from event_files import scalar, write
from helpers import ON_POLICY, TINY, carry_out, files_of, stored, train
from seedbed.cli.watch import live_page
from seedbed.logs.events.writer import scalar_record
from seedbed.logs.segments import SegmentWriter
from seedbed.records import as_json
from seedbed.reporting.html.charts import charts
from seedbed.results.findings import load_findings
from seedbed.results.lock import experiment_lock
from seedbed.stats.curves.joining import averaged, run_curve
from seedbed.stats.runs.reductions import with_zeros
from seedbed.store.state import LastFailure
from seedbed.watch import following
from seedbed.watch.summaries import MOST_POINTS, RunningCurve

REWARD = "eval/mean_reward"


def configure(**changes):
    Path("config.yaml").write_text(yaml.safe_dump(TINY | changes, sort_keys=False))


def watching(**changes):
    configure(**changes)
    return live_page(Namespace(configfile=[Path("config.yaml")], config=[]))


def traces(page, tag=REWARD):
    page.state()
    return {trace.agent: trace for chart in page.charts(0) if chart.tag == tag for trace in chart.traces}


def log(page, number, points):
    """Begins a segment of the plan's run with this number."""
    plan = page.study.plan
    run = stored(plan.trained[number], plan.experiment.store)
    with closing(SegmentWriter(run.segments, {}, 0)) as segment:
        for step, value in points:
            segment.scalar(step, REWARD, value)
    return run, Path(segment.events.name)


def assert_as_in_the_report(page):
    page.state()
    findings = load_findings(page.study.plan.layout)
    live = [chart for number in range(len(findings.envs)) for chart in page.charts(number)]
    assert [(chart.env, chart.tag, chart.y) for chart in live] == [(c.env, c.tag, c.y) for c in charts(findings)]
    assert as_json(live) == as_json(charts(findings, is_live=True))
    return live


@pytest.mark.parametrize("x", ["step", "seconds"])
def test_the_curves_of_ended_runs_are_the_reports(x):
    for seed in range(3):
        points = [scalar("episode/return", step * 3 + seed, step * seed % 17) for step in range(1, 70)]
        write(Path(f"logs/{seed}/1"), [*points, scalar(REWARD, 0, seed), scalar(REWARD, 192, 9)])
    page = watching(
        seeds=2,
        agents={"ppo": {"params": ON_POLICY}, "chance": {"algo": "fixed", "policy": "random"}},
        imports=[{"path": "logs/{seed}", "env": "CartPole-v1", "agent": "other"}],
        analysis={"smooth": 2, "x": x},
    )
    assert "4 pending, 3 to import" in " ".join(page.state().parts["live-summary"].split())
    carry_out(page.study.plan)
    before = files_of(".")
    live = assert_as_in_the_report(page)
    assert {trace.agent for trace in live[0].traces} >= {"ppo", "chance"}
    assert x == "seconds" or any(trace.window for chart in live for trace in chart.traces)
    assert [run.seed for run in page.runs(0) if run.curves] == list("0101012")
    assert files_of(".") == before

    shutil.rmtree(page.study.plan.experiment.store)
    assert traces(page)["ppo"].mean == live[0].traces[0].mean
    importing = watching(name="later", agents={}, imports=[{"results": "results/tiny"}], analysis={"smooth": 2})
    carry_out(importing.study.plan)
    assert traces(importing)["chance"].x == [0, 192]


SCRIPT = """
import sys
gain, seed = map(float, sys.argv[1:])
with open("progress.csv", "w") as file:
    print("step,eval/mean_reward,train/loss", file=file)
    for step in (0, 64, 128, 192):
        print(step, gain * step + seed**2, "nan" if gain == 2 and seed == 1 and step > 64 else 1, sep=",", file=file)
"""


def test_added_seeds_and_a_diverged_script_count_as_in_the_report():
    Path("script.py").write_text(SCRIPT)
    agents = {f"gain{gain}": {"command": f"{sys.executable} script.py {gain} {{seed}}"} for gain in (1, 2)}
    page = watching(seeds=2, decide={"max_seeds": 4}, agents=agents, checkpoint={}, evaluation={})
    assert traces(page) == {} and len(page.study.rows) == 4
    carry_out(page.study.plan)
    assert [trace.count for trace in assert_as_in_the_report(page)[0].traces] == ["n = 4", "n = 4, 1 diverged"]


def test_runs_at_unlike_steps_are_counted_along_the_curve():
    page = watching(seeds=4)
    for number, last in enumerate((3, 2, 1)):
        log(page, number, [(step * 64, 10 * number + step) for step in range(last + 1)])
    trace = traces(page)["ppo"]
    assert (trace.x, trace.n, trace.mean) == ([0, 64, 128, 192], [3, 3, 2, 1], [10, 11, 7, 3])
    assert trace.count == "n = 3 of 4, 1 to come; 1 in places"
    assert trace.low[0] < 10 < trace.high[0] and np.isnan(trace.low[-1])


def test_only_new_bytes_are_read_and_half_a_record_waits(monkeypatch):
    page = watching()
    _, file = log(page, 0, [(0, 1), (64, 2)])
    assert traces(page)["ppo"].mean == [1, 2]
    size, starts, read = file.stat().st_size, [], following.read_windows
    monkeypatch.setattr(following, "read_windows", lambda *given: starts.append(given[-1]) or read(*given))
    assert traces(page)["ppo"].mean == [1, 2] and starts == []

    third, fourth = scalar_record(1.0, 128, REWARD, 3), scalar_record(1.0, 192, REWARD, 4)
    # On NFS, later bytes may be seen before earlier ones.
    for tail, means in ((third[:20], [1, 2]), (bytes(len(third)) + fourth, [1, 2]), (third + fourth, [1, 2, 3, 4])):
        file.write_bytes(file.read_bytes()[:size] + tail)
        assert traces(page)["ppo"].mean == means
    assert starts == [size] * 3


def test_a_resume_and_a_new_training_replace_what_was_read():
    page = watching()
    plan = page.study.plan
    run = train(plan.trained[0], plan.experiment.store, kill_at=[100], finish=False)
    with next(run.segments.glob("events.*")).open("ab") as file:
        file.write(scalar_record(1.0, 128, REWARD, -5))
    assert traces(page)["ppo"].mean[-1] == -5
    carry_out(plan)
    assert assert_as_in_the_report(page)[0].traces[0].x == [0, 64, 128, 192]

    run.delete()
    shutil.rmtree(plan.layout.runs)
    assert traces(page) == {}
    log(page, 0, [(0, 7)])
    assert traces(page)["ppo"].mean == [7]
    shutil.rmtree(run.segments)
    log(page, 0, [(0, 8), (64, 9)])
    assert traces(page)["ppo"].mean == [8, 9]


def test_an_edited_config_is_followed_once_its_command_has_ended(capsys):
    page = watching()
    log(page, 0, [(0, 1)])
    plan, version = page.study.plan, page.state().version
    with experiment_lock(plan.layout, plan.digest()):
        configure(agents=TINY["agents"] | {"a2c": None})
        assert page.state().version == version and "has been edited" in page.state().parts["live-summary"]
    assert page.state().version != version and len(page.study.rows) == 2
    configure(sedes=3)
    assert "has an error" in page.state().parts["live-summary"] and "sedes" in capsys.readouterr().err
    assert traces(page)["ppo"].mean == [1]


def test_a_failure_is_told_once_as_text_and_without_secrets():
    page = watching(seeds=2, envs={"env": {"id": "CartPole-v1", "kwargs": {"api_key": "k3y-0f-m1ne"}}})
    for number in range(2):
        log(page, number, [])[0].write(LastFailure("<b>refused</b> k3y-0f-m1ne", "line 1: k3y-0f-m1ne"))
    shown = page.state().parts["live-failures"]
    assert "env/ppo/seed-0, env/ppo/seed-1</b>: &lt;b&gt;refused&lt;/b&gt; ***" in shown and "line 1: ***" in shown


def test_a_long_series_is_summarised_with_the_same_means():
    generator = np.random.default_rng(0)
    steps = np.cumsum(generator.integers(0, 20, 300_000))
    values = steps / steps[-1] * 100 + generator.normal(0, 10, len(steps))
    values[::97] = np.nan
    returns, flag = RunningCurve(), RunningCurve()
    for rows in np.array_split(np.arange(len(steps)), 700):
        returns.add(steps[rows], values[rows])
    summary, whole = returns.series().curve(), run_curve(steps, values)
    assert MOST_POINTS / 2 <= len(summary.x) <= MOST_POINTS + 2
    assert [summary.x[0], summary.x[-1], summary.values[-1]] == [whole.x[0], whole.x[-1], whole.values[-1]]
    window = steps[-1] / 50
    # The last step counts as a whole group in its window.
    assert averaged(summary, window).values[:-1] == pytest.approx(averaged(whole, window).values[:-1], abs=0.3)

    flag.add(steps[200_000:], np.ones(100_000))
    series = {"episode/length": returns.series(), "episode/is_success": flag.series()}
    filled = with_zeros(series, ["episode/is_success"])["episode/is_success"].curve()
    assert filled.x[0] == steps[0] and np.array_equal(filled.values, filled.x >= steps[200_000])

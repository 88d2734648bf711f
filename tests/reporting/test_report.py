import csv
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from stable_baselines3.common.evaluation import evaluate_policy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import seedbed
from event_files import scalar, write
from helpers import ON_POLICY, TINY, Project, need, report_on, trained_in
from seedbed.names import folder_name
from seedbed.reporting.figures.bands import draw_band
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.catalogue import catalogue
from seedbed.reporting.figures.palette import LineStyle
from seedbed.reporting.figures.scores import scores, scores_on_each_env
from seedbed.reporting.figures.sweep import score_by_key
from seedbed.reporting.text.warnings import answer_warnings
from seedbed.stats.curves.bands import Band
from seedbed.stats.study import SweepPoint
from texts import numbers_in

ODD = ["<script>", "=1+1", "$x_{$", "50% & more", "a'; b"]
REWARD = "eval/mean_reward"
METRICS = {"$x_{$": {"area": True}, "50% & more": {"tag": "cost", "better": "lower"}}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """An experiment on two envs whose agents and tags have troublesome names."""
    folder, generator = tmp_path_factory.mktemp("odd"), np.random.default_rng(0)
    for env in ("e1", "e2"):
        for rank, agent in enumerate(ODD):
            for seed in range(5):
                tags = [REWARD, "cost", *ODD] if env == "e1" else [REWARD]
                write(
                    folder / f"logs/{env}/{agent}/{seed}/1",
                    [scalar(tag, step, step * rank + generator.normal()) for step in range(5) for tag in tags],
                )
    config = {
        "results_dir": str(folder),
        "envs": {env: {"score_range": [0, 16], "threshold": 6} for env in ("e1", "e2")},
        "metrics": METRICS,
        "imports": [{"path": f"{folder}/logs/{{env}}/{{agent}}/{{seed}}"}],
        "analysis": {"tags": ["*"], "formats": ["svg"], "order": ODD},
    }
    report_on(config, draw=True)
    return folder / "imported"


def test_names_stay_text_in_figures(odd):
    def texts(path):
        return ["".join(node.itertext()) for node in ElementTree.parse(path).iterfind(".//{*}text")]

    assert {f"{agent} (n = 5)" for agent in ODD} < set(texts(odd / "plots/e1/curve-eval-mean_reward.svg"))
    assert set(ODD) < {text for path in odd.glob("plots/e1/curve-*.svg") for text in texts(path)}
    assert {path.stem for path in odd.glob("plots/all/*")} == {
        "aggregates",
        "profiles",
        "improvement",
        "iqm",
        "grid-eval-mean_reward",
        *(f"{name}-{folder_name('$x_{$')}" for name in ("aggregates", "profiles", "improvement")),
    }
    cost = folder_name("50% & more")
    assert "50% & more (lower is better)" in texts(odd / f"plots/e1/scores-{cost}.svg")
    assert "Lower is better." in " ".join(texts(odd / f"plots/e1/improvement-{cost}.svg"))
    assert "Normalised $x_{$" in texts(odd / f"plots/all/aggregates-{folder_name('$x_{$')}.svg")
    assert not list(odd.glob(f"plots/e2/*{cost}*"))


def test_names_stay_text_in_latex(odd):
    tables = [odd / "tables/headline.tex", *odd.glob("tables/metrics/*/headline.tex")]
    Path("headline.tex").write_text("".join(path.read_text() for path in tables))
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{headline}\end{document}"
    )
    subprocess.run([need("pdflatex"), "-halt-on-error", "paper.tex"], check=True, capture_output=True)
    typeset = subprocess.check_output([need("pdftotext"), "-layout", "paper.pdf", "-"], text=True)
    # TeX draws its underscore as a rule, which is no text to pdftotext.
    assert all(name.replace("_", " ") in typeset for name in ODD), typeset
    assert "Mean 50% & more (lower is better)" in typeset


def test_names_are_no_formulas_in_csv_and_come_back_unchanged(odd):
    for path in odd.rglob("*.csv"):
        for delimiter in ",;":
            with path.open(newline="") as file:
                assert not any(cell.startswith("=") for row in csv.reader(file, delimiter=delimiter) for cell in row), (
                    path
                )
    results = seedbed.load(odd)
    assert results.agents["agent"].tolist() == ODD
    assert (
        set(results.curves["tag"])
        == set(results.run_table("e1", "=1+1", name="progress").columns[2:])
        == {REWARD, "cost", *ODD}
    )
    again, _ = report_on({"imports": [{"scores": str(odd / "tables/scores.csv")}]})
    pd.testing.assert_frame_equal(again.scores.iloc[:, :4], results.scores.iloc[:, :4])


def test_tensorboard_gets_each_agents_mean_and_band(odd):
    curve = seedbed.load(odd).curves.query("env == 'e2' and agent == '=1+1'")
    for name in ("mean", "low", "high"):
        events = EventAccumulator(str(next(odd.glob(f"tensorboard/e2/=1*/{name}")))).Reload()
        assert [event.value for event in events.Scalars(REWARD)] == pytest.approx(curve[name].tolist())


def test_lone_points_are_drawn():
    axes = Figure().subplots()
    draw_band(axes, Band.of([(np.arange(5), np.array([1, np.nan, 2, np.nan, 3]))], "t"), LineStyle("black"))
    assert [line.get_ydata().tolist() for line in axes.lines if line.get_marker() == "o"] == [[1, 2, 3]]


def test_time_between_segments_is_no_training_time():
    for number, steps in enumerate(([0, 1, 2], [3, 4])):
        write(f"logs/{number}", [scalar(REWARD, step) for step in steps], started=1000 + 86_400 * number)
    results, findings = report_on(
        {"imports": [{"path": "logs", "env": "e", "agent": "a"}], "analysis": {"x": "seconds"}}
    )
    assert findings.curves["e"][REWARD]["a"].x.tolist() == [0, 1, 2, 3]
    assert results.scores["seconds"].tolist() == [3]


@pytest.mark.snakemake
def test_tests_videos_and_models_train_nothing():
    envs = {"swing": {"id": "Pendulum-v1"}, "walk": {"entry_point": "my_code.MaskedWalk"}}
    agent = {"params": ON_POLICY, "normalize": True, "frame_stack": 2, "per_env": {"walk": {"algo": "maskable_ppo"}}}
    project = Project(".", TINY | {"envs": envs, "agents": {"ppo": agent}})
    project.carry_out()
    envs["walk"]["tests"] = {
        "same": {},
        "generous": {"kwargs": {"bonus": 100}},
        "best": {"model": "best", "kwargs": {"length": 4}},
    }
    output = project.configure(envs=envs, video=True).snakemake()
    assert trained_in(output) == [] and "No video of ppo on walk" in output

    results = seedbed.load(project.results)
    tests, score = results.tests.set_index("test"), results.scores.set_index("env").at["walk", "score"]
    assert (tests.at["same", "score"], tests.at["generous", "score"]) == pytest.approx((score, score + 1200))
    assert tests.at["best", "info/step_count"] == 2.5
    with av.open(project.results / "videos/swing/ppo.mp4") as video:
        frames = [frame.to_ndarray() for frame in video.decode(video=0)]
    assert len(frames) == 25 and (frames[0] != frames[-1]).any()
    report = (project.results / "report.html").read_text()
    assert "data:video/mp4" in report and "ppo has a mean generous of" in report
    assert "value: mean return in the test generous." in report and "the periodic evaluations" in report
    assert (project.results / "plots/walk/scores-generous.png").exists()

    model, env = results.model("swing", "ppo", seed=0)
    assert env.reset().shape == (1, 6) and env.obs_rms.count == pytest.approx(193, abs=0.01)
    assert evaluate_policy(model, env, 2, warn=False)[0] < -20 and env.obs_rms.count == pytest.approx(193, abs=0.01)
    project.snakemake("--report", "snakemake.html")
    assert "curve-eval-mean_reward.png" in Path("snakemake.html").read_text()


def test_the_answer_across_envs_counts_the_runs_that_it_leaves_out():
    for env in ("e1", "e2"):
        for seed in range(3):
            write(f"logs/{env}/{seed}/1", [scalar("other" if (env, seed) == ("e2", 0) else REWARD, 1, seed)])
    envs = {env: {"score_range": [0, 2]} for env in ("e1", "e2")}
    _, findings = report_on({"envs": envs, "imports": [{"path": "logs/{env}/{seed}", "agent": "a"}]})
    assert [numbers_in(text) for text in answer_warnings(findings) if "left out" in text] == [[2, 3, 1]]
    assert numbers_in(findings.curves["e2"][REWARD]["a"].count_text()) == [2, 3, 1]


def test_a_diverged_run_is_a_cross_at_the_floor():
    rows = ["e,a,0,4,", "e,a,1,,diverged", "e,a,2,6,", "e,b,0,1,", "e,b,1,2,"]
    Path("s.csv").write_text("\n".join(["env,agent,seed,score,status", *rows]))
    score = {"better": "lower", "bounds": [0, 9]}
    _, findings = report_on({"score": score, "imports": [{"scores": "s.csv"}]})
    findings = replace(findings, sweep_points={agent: SweepPoint("x", {"k": agent}) for agent in "ab"})
    for figure, axis in (
        (Canvas(findings).draw(scores, "e"), 0),
        (Canvas(findings).draw(score_by_key, "e", "x", "k"), 1),
    ):
        [axes] = figure.axes
        assert [line.get_data()[axis].tolist() for line in axes.lines if line.get_marker() == "x"] == [[9]]
        assert (axes.get_xlabel(), axes.get_ylabel())[axis] == "Final score (lower is better)"
        assert "counted at the floor" in figure.get_supxlabel().replace("\n", " ")


def logs_with_metrics(envs, metrics):
    for env in range(envs):
        for agent in "ab":
            write(f"logs/e{env}/{agent}/1", [scalar(REWARD, 1, env)])
    config = {"imports": [{"path": "logs/{env}/{agent}"}], "metrics": dict.fromkeys(metrics, REWARD)}
    return report_on(config)[1]


def test_no_two_figures_share_a_file():
    findings = logs_with_metrics(1, ["end", "a/b", "A-b", "m" * 100])
    point = SweepPoint("x", {"lr": "1", "lr-End": "2", "k" * 100: "3"})
    stems = [figure.stem for figure in catalogue(replace(findings, sweep_points={"a": point}))]
    assert len({stem.casefold() for stem in stems}) == len(stems) == 1 + 5 * 5
    assert {"e0/scores", "e0/sweep-x-lr-End", "e0/scores-end", "e0/improvement-end"} < set(stems)
    long_point = replace(point, entry="x" * 100)
    assert max(len(figure.stem) for figure in catalogue(replace(findings, sweep_points={"a": long_point}))) < 250


def test_many_metrics_on_many_envs_get_a_page_each():
    findings = logs_with_metrics(8, "mnopqrst")
    assert [figure.stem for figure in catalogue(findings) if figure.metric] == [f"all/scores-{m}" for m in "mnopqrst"]
    panels = Canvas(findings.for_metric("m")).draw(scores_on_each_env).axes
    assert [(axes.get_title(), axes.lines[1].get_xdata()[0]) for axes in panels] == [(f"e{n}", n) for n in range(8)]

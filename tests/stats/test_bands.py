"""What bands and a table's spread show, how many agents share a panel, and the agents' colours."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from scipy import stats

from event_files import scalar, write
from helpers import need, report_on
from seedbed.config.schema.paper import Paper, PaperFigure, PaperTable
from seedbed.metrics import Scale
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.catalogue import catalogue
from seedbed.reporting.figures.curves import learning_curve
from seedbed.reporting.figures.palette import COLOURS, line_styles
from seedbed.reporting.paper.drawing import paper_figure
from seedbed.reporting.paper.table import paper_table
from seedbed.stats.curves.bands import Band
from seedbed.stats.curves.joining import Curve
from seedbed.stats.inference.bounds import ObservedRange
from seedbed.stats.inference.caveats import Method
from seedbed.stats.study import SweepPoint

REWARD = "eval/mean_reward"
SEEDS = np.array([0.0, 1, 3, 6, 10])
TIE, SPREAD, CEILING = [10] * 5, [100, 150, 200, 250, 300], [500, 500, 500, 499, 470]
AGENTS = ["a", "b", "c", "d", "e"]


def band_of(columns, interval="auto", scale=None):
    curves = [Curve(np.arange(len(run)), run) for run in np.array(columns, float).T]
    return Band.of(curves, interval, scale=scale, seen=ObservedRange(0, 500))


@pytest.mark.parametrize("scale", [Scale(low=0, high=500), Scale()])
@pytest.mark.parametrize(
    ("columns", "method"),
    [
        ([TIE, TIE, SPREAD, SPREAD], Method.T),
        ([TIE, SPREAD, SPREAD, CEILING], Method.GAFFKE),
        ([TIE, CEILING, CEILING, SPREAD], Method.GAFFKE),
    ],
)
def test_a_band_keeps_one_method(columns, method, scale):
    band = band_of(columns, scale=scale)
    students = 200 - stats.t.ppf(0.975, 4) * stats.sem(SPREAD)
    assert band.method == method
    assert (band.shown().low[columns.index(SPREAD)] == pytest.approx(students)) == (method == Method.T)
    assert np.isnan(band.shown().high[0]) == (method == Method.T)
    assert band_of(columns, "t", scale).method == Method.T


def returns(env, agent, step):
    if (env, agent) == ("capped", "a"):
        return np.full(5, 100.0 * step)
    return step * (80 - 15 * AGENTS.index(agent) + SEEDS)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Five agents on two envs, and one more that has only the first."""
    folder = tmp_path_factory.mktemp("bands")
    for env in ("capped", "open"):
        for agent in AGENTS:
            for seed in range(5):
                events = [scalar(REWARD, step, returns(env, agent, step)[seed]) for step in range(6)]
                write(folder / f"logs/{env}/{agent}/{seed}/1", events)
    (folder / "scores.csv").write_text("env,agent,seed,score\ncapped,extra,0,1\ncapped,extra,1,2")
    config = {
        "results_dir": str(folder),
        "envs": {"capped": {"bounds": [0, 500], "score_range": [0, 500]}, "open": {"score_range": [0, 500]}},
        "imports": [{"path": f"{folder}/logs/{{env}}/{{agent}}/{{seed}}"}, {"scores": str(folder / "scores.csv")}],
        "analysis": {"band": "sd"},
    }
    return report_on(config)


def edges_at_the_end(axes):
    corners = axes.collections[0].get_paths()[0].vertices
    heights = corners[corners[:, 0] == 5, 1]
    return heights.min(), heights.max()


def test_published_bands_end_at_the_tables_intervals_whatever_is_drawn(study):
    results, findings = study
    for row in findings.tables.summary.query("statistic == 'mean' and env != 'all' and agent != 'extra'").itertuples():
        end = results.curves.query("env == @row.env and agent == @row.agent").iloc[-1]
        assert (end["low"], end["high"]) == pytest.approx((row.low, row.high), rel=1e-4)
    for row in findings.tables.summary_of("all", "iqm").itertuples():
        shown = findings.iqm_curves.bands[row.agent].shown()
        assert (shown.low[-1], shown.high[-1]) == pytest.approx((row.low, row.high))
    caption = results.figure(envs="capped", band="ci").caption
    assert "Student's" in caption and re.findall(r"Gaffke's interval for (\w+)", caption) == ["a"]


@pytest.mark.parametrize(("band", "words"), [(None, "standard deviation"), ("se", "standard error"), ("range", "run")])
def test_a_band_is_what_its_caption_and_legend_say(study, band, words):
    runs = returns("open", "b", 5)
    half_width = stats.sem(runs) if band == "se" else runs.std(ddof=1)
    expected = (runs.min(), runs.max()) if band == "range" else (runs.mean() - half_width, runs.mean() + half_width)
    figure = study[0].figure(envs="open", agents="b", band=band)
    assert edges_at_the_end(figure.axes[0]) == pytest.approx(expected)
    assert figure.legends[0].get_texts()[-1].get_text().endswith(words)
    assert f"{words}." in figure.caption and "95" not in figure.caption


def test_a_tables_spread_changes_its_numbers_and_not_its_bold(study):
    runs = returns("open", "b", 5)

    def latex(**keys):
        return paper_table(study[1], "main", PaperTable(envs="open", agents=["a", "b"], **keys), Paper().page()).latex

    assert rf"345.0 $\pm$ {stats.sem(runs):.1f}" in latex(spread="se", style="plus_minus")
    assert f"{{[}}{345 - runs.std(ddof=1):.0f}, {345 + runs.std(ddof=1):.0f}{{]}}" in latex(spread="sd")
    assert "standard deviation" in latex(spread="sd") and "95" not in latex(spread="sd")
    for spread in ("ci", "se", "sd"):
        assert re.findall(r"\\textbf\{(\d+)", latex(spread=spread)) == ["420"]


def test_over_four_agents_get_a_panel_each(study):
    results, findings = study
    for figure in (Canvas(findings).draw(learning_curve, "open", REWARD), results.figure(envs="open")):
        assert [axes.get_title()[0] for axes in figure.axes] == AGENTS
        assert all(len(axes.collections) == 1 for axes in figure.axes)
    assert results.figure().axes[0].get_gridspec().get_geometry() == (2, 5)
    for keys, bands in (
        ({"agents": AGENTS[:4]}, 4),
        ({"height": 1.2, "width": "column"}, 0),
        ({"split": False, "band": "se"}, 5),
    ):
        [axes] = results.figure(envs="open", **keys).axes
        assert len(axes.collections) == bands


def test_figures_across_envs_name_the_agent_that_they_leave_out(study):
    for kind in ("aggregates", "iqm", "profiles", "improvement"):
        assert "extra" in study[0].figure(kind).caption


def test_a_sweep_over_several_envs_has_a_panel_for_each(study):
    points = {"b": SweepPoint("sens", {"params.beta": "0.1"}), "c": SweepPoint("sens", {"params.beta": "0.5"})}
    findings = replace(study[1], sweep_points=points)
    figure = paper_figure(None, None, findings, Paper(), PaperFigure(kind="sweep"))
    assert [axes.get_title() for axes in figure.axes] == ["capped", "open"]
    assert figure.axes[1].lines[0].get_ydata().tolist() == [345, 270]
    assert {"sens", "beta", "capped", "open"} <= set(re.findall(r"\w+", figure.caption))
    assert "all/sweep-sens-params.beta" in [each.stem for each in catalogue(findings)]


def test_aaai_gets_nine_points_and_no_font_that_it_refuses(study):
    figure = study[0].figure(envs="open", venue="AAAI-26", title="τ")
    figure.savefig("aaai.pdf")
    figure.savefig("aaai.svg")
    assert subprocess.check_output([need("pdffonts"), "aaai.pdf"], text=True).splitlines()[2:] == []
    assert {text.get_fontsize() for text in figure.findobj(Text) if text.get_text()} == {9}
    assert "Env steps</text>" in Path("aaai.svg").read_text()
    assert r"\fontsize{9}" in paper_table(study[1], "main", PaperTable(width=2), Paper(venue="aaai").page()).latex


@pytest.mark.parametrize(("venue", "width"), [("neurips2025", 5.5), ("icml2026", 3.25), ("ICLR 2019", 5.5)])
def test_a_venue_takes_any_year(venue, width):
    assert Paper(venue=venue).page().column_width == width


def colours_of(agents, **analysis):
    rows = [f"e,{agent},{seed},{seed}" for agent in agents for seed in range(2)]
    Path("scores.csv").write_text("\n".join(["env,agent,seed,score", *rows]))
    _, findings = report_on({"imports": [{"scores": "scores.csv"}], "analysis": {"order": list(agents)} | analysis})
    return {agent: style.colour for agent, style in line_styles(findings).items()}


def test_an_agent_keeps_its_colour_as_others_come_and_go():
    first = colours_of("abcd", colors={"a": COLOURS[1]})
    assert list(first.values()) == [COLOURS[index] for index in (1, 0, 2, 3)]
    shutil.rmtree("results/imported/.work")
    assert colours_of("dc") == {agent: first[agent] for agent in "dc"}
    more = colours_of("xydzc")
    assert (more["c"], more["d"]) == (first["c"], first["d"]) and len(set(more.values())) == 5

"""What the figures in `plots/` do unasked."""

from dataclasses import replace

import numpy as np
import pytest

from event_files import scalar, write
from helpers import report_on
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.curves import learning_curve
from seedbed.reporting.figures.scores import scores
from seedbed.reporting.figures.style import save
from seedbed.reporting.figures.wrapping import wrapped
from seedbed.stats.study import SweepPoint
from texts import numbers_in

REWARD = "eval/mean_reward"
LOGS = {"imports": [{"path": "logs/{agent}/{seed}", "env": "e"}]}


def footnote(figure):
    return figure.get_supxlabel().replace("\n", " ")


def test_the_runs_set_the_limits_and_not_a_wide_band():
    for seed in range(2):
        write(f"logs/a/{seed}/1", [scalar(REWARD, step, 10 * step * (1 + seed)) for step in range(6)])
    _, findings = report_on(LOGS)
    figure = Canvas(findings).draw(learning_curve, "e", REWARD)
    [axes] = figure.axes
    low, high = axes.get_ylim()
    assert -25 < low < 0 and 100 < high < 125 and axes.collections[0].get_paths()[0].vertices[:, 1].max() > 300
    assert axes.get_ylabel() == "Evaluation return" and "cuts off wider bands" in footnote(figure)
    figure = Canvas(findings).draw(scores, "e")
    assert figure.axes[0].get_xlim() == (0, 150) and "cuts off intervals" in footnote(figure)


def test_episodes_are_averaged_in_figures_and_not_in_the_table():
    steps = np.arange(1, 1001) * 10
    returns = np.random.default_rng(0).normal(size=(2, 1000)).astype(np.float32)
    for seed in range(2):
        write(
            f"logs/a/{seed}/1", [scalar("episode/return", *point) for point in zip(steps, returns[seed], strict=True)]
        )
    results, findings = report_on(LOGS)
    figure = Canvas(findings).draw(learning_curve, "e", "episode/return")
    x, means = figure.axes[0].lines[0].get_data()
    assert x.tolist() == list(range(100, 10_000, 200))
    assert means == pytest.approx(returns.reshape(2, 50, 20).mean(axis=(0, 2)), abs=1e-6)
    assert 200 in numbers_in(footnote(figure)) and len(results.curves) == 1000


def test_swept_agents_get_their_entrys_label_in_a_legend_that_leaves_the_plot_its_width(tmp_path):
    rates = ["0.0001", "0.0003", "0.001", "0.003"]
    for rate in rates:
        write(f"logs/ppo-learning_rate={rate}/0/1", [scalar(REWARD, step) for step in range(3)])
    _, findings = report_on(LOGS | {"analysis": {"labels": {"ppo": "PPO"}}})
    points = {f"ppo-learning_rate={rate}": SweepPoint("ppo", {"params.learning_rate": rate}) for rate in rates}
    figure = Canvas(replace(findings, sweep_points=points)).draw(learning_curve, "e", REWARD)
    assert save(figure, tmp_path / "curve", ["png"])
    [legend], [axes] = figure.subfigs[0].legends, figure.axes
    assert {text.get_text() for text in legend.get_texts()} == {f"PPO learning_rate={rate} (n = 1)" for rate in rates}
    box = legend.get_window_extent()
    assert axes.get_position().width > 0.85 and box.x0 >= 0 and box.x1 <= figure.bbox.x1
    assert box.y1 <= axes.get_tightbbox().y0 + 1
    [footnote] = [text for text in figure.texts if text.get_text() == figure.get_supxlabel()]
    assert 0 <= footnote.get_window_extent().y0 < footnote.get_window_extent().y1 <= box.y0


def test_text_is_wrapped_by_its_width_and_not_within_a_number():
    assert wrapped("iii iii iii iii", 5) == "iii iii iii iii" and wrapped("WWW WWW", 5) == "WWW\nWWW"
    assert wrapped("ppo-learning_rate=1e-05-n_steps=2048", 9) == "ppo-learning_\nrate=1e-05-\nn_steps=2048"
    assert wrapped("W" * 7, 3) == "WWW\nWWW\nW"

"""The CPU time of all figures and the report of a large study, and that of its learning curves beside plain Matplotlib.

The peer draws each env's means and bands from `curves.csv`, with a legend, at the same size and in the same formats.
"""

import argparse
import io
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from common import make_project, measure, print_header, print_row, scratch
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import Points
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.catalogue import catalogue
from seedbed.reporting.figures.style import save
from seedbed.results.findings import load_findings
from seedbed.results.layout import Layout

STEPS = 1_000_000
SEEDS = 3
TAG = "eval/mean_reward"
FORMATS = ["pdf", "png"]
LOSSES = ["train/value_loss", "train/entropy_loss"]


def write_run(folder: Path, skill: float, generator: np.random.Generator) -> None:
    """21 evaluations, 300 episodes, and two losses at 100 updates."""
    evaluations = np.linspace(0, STEPS, 21)
    episodes = np.sort(generator.choice(STEPS, 300, replace=False))
    updates = np.linspace(STEPS / 100, STEPS, 100)
    ceiling = 1000 * skill * generator.uniform(0.8, 1.2)

    def returns(steps: np.ndarray, noise: float) -> np.ndarray:
        return ceiling * (1 - np.exp(-4 * steps / STEPS)) + generator.normal(0, noise, len(steps))

    series = {
        TAG: (evaluations, returns(evaluations, 20)),
        "episode/return": (episodes, returns(episodes, 120)),
        **{tag: (updates, generator.gamma(9, size=100) / np.sqrt(updates)) for tag in LOSSES},
    }
    tags = np.concatenate([np.full(len(steps), index) for index, (steps, _) in enumerate(series.values())])
    steps, values = map(np.concatenate, zip(*series.values(), strict=True))
    order = np.argsort(steps, kind="stable")
    points = Points.of(list(series), tags[order], steps[order].astype(int), 1.7e9 + steps[order] / 1e3, values[order])
    write_events(folder / "events.out.tfevents.1", points)


def write_study(logs: Path, envs: int, agents: int) -> dict[str, Any]:
    """Writes the logs, and gives the config that imports them."""
    generator = np.random.default_rng(0)
    for env in range(envs):
        for agent in range(agents):
            skill = generator.uniform(0.3, 0.7) + 0.03 * agent
            for seed in range(SEEDS):
                write_run(logs / f"env-{env}/agent-{agent}/{seed}", skill, generator)
    return {
        "name": "b",
        "envs": {f"env-{env}": {"score_range": [0, 1000]} for env in range(envs)},
        "imports": [{"path": f"{logs}/{{env}}/{{agent}}/{{seed}}"}],
    }


def cpu_seconds(project: Path, config: dict[str, Any]) -> tuple[float, int]:
    """Of the plot and report steps, without Snakemake's own. Also gives the number of figures."""
    make_project(project, config)
    measure("snakemake", "results/b/tables/summary.csv", folder=project)
    drawing = measure("snakemake", folder=project)
    idle = measure("snakemake", folder=project)
    return drawing.cpu_seconds - idle.cpu_seconds, len(list(project.glob("results/b/plots/*/*.pdf")))


def plain_curves(curves: pd.DataFrame, size: tuple[float, float], stem: Path) -> None:
    figure = Figure(layout="constrained", figsize=size)
    axes = figure.subplots()
    for agent, rows in curves.groupby("agent"):
        axes.plot(rows["step"], rows["mean"], label=agent)
        axes.fill_between(rows["step"], rows["low"], rows["high"], alpha=0.2)
    axes.set(title=stem.name, xlabel="Steps", ylabel="Return")
    axes.grid()
    figure.legend(loc="outside lower center", ncols=4)
    for suffix in FORMATS:
        figure.savefig(f"{stem}.{suffix}", dpi=150)


def seconds_for_curves(layout: Layout, out: Path) -> list[tuple[float, float]]:
    """Seedbed's and plain Matplotlib's, by turns, for each env's curve. The first env only loads the fonts."""
    findings, curves = load_findings(layout, False), pd.read_csv(layout.table("curves"))
    seconds = []
    for planned in catalogue(findings):
        if planned.arguments == (planned.section, TAG):
            own = curves[(curves["env"] == planned.section) & (curves["tag"] == TAG)]
            started = time.process_time()
            figure = Canvas(findings).draw(planned.drawer, *planned.arguments)
            save(figure, out / planned.stem, FORMATS)
            between = time.process_time()
            plain_curves(own, tuple(figure.get_size_inches()), out / planned.section)
            seconds.append((between - started, time.process_time() - between))
    assert len(seconds) == len(findings.envs) > 1, "needs two envs"
    return seconds[1:]


def seconds_for_shared_axes(by_matplotlib: bool) -> float:
    """For 20 panels whose axes are shared by `sharex` and `sharey`, or given the same ticks as `Canvas` does."""
    started = time.process_time()
    figure = Figure(layout="constrained", figsize=(9.5, 7.6))
    for axes in figure.subplots(4, 5, sharex=by_matplotlib, sharey=by_matplotlib).flat:
        axes.plot([0, 1], [0, 1])
        if by_matplotlib:
            axes.locator_params(nbins=2)
        else:
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(FixedLocator([0, 0.5, 1]))
            axes.label_outer()
    figure.savefig(io.BytesIO(), format="png")
    return time.process_time() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=50)
    parser.add_argument("--agents", type=int, default=10)
    arguments = parser.parse_args()
    with scratch() as root:
        study = write_study(root / "logs", arguments.envs, arguments.agents)
        seconds, figures = cpu_seconds(root / "project", study)
        ours, plain = np.mean(seconds_for_curves(Layout(root / "project/results/b"), root / "curves"), axis=0)
    print_header("CPU seconds", "Seedbed", "Plain Matplotlib", "Ratio")
    print_row("One env's learning curves", f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.2f}")
    print_row(f"All {figures} figures and the report", f"{seconds:.0f}", "", "")
    by_hand, by_matplotlib = (min(seconds_for_shared_axes(each) for _ in range(3)) for each in (False, True))
    print(f"\nMatplotlib's own sharing of axes takes {by_matplotlib / by_hand:.1f}× the time.")

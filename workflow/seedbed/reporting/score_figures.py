"""Figures of final scores."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seedbed.analysis.findings import Findings
from seedbed.analysis.tables import ALL
from seedbed.reporting.palette import agent_style
from seedbed.reporting.style import (
    GREY,
    colour,
    finish,
    interval_name,
    label_rows,
    panels,
    row_height,
    with_note,
    wrapped,
)

_TITLES = {"mean": "Mean", "median": "Median", "iqm": "IQM", "optimality_gap": "Optimality gap"}
_MOST_PAIRS = 28


def _interval(axes: Axes, row: float, value: float, low: float, high: float, shade: str, note: str = "") -> None:
    axes.barh(
        row, high - low, 0.6, low, color=shade, alpha=0.45, hatch="///" * ("approximate" in note), edgecolor="white"
    )
    axes.plot([value, value], [row - 0.33, row + 0.33], color=shade, linewidth=2, solid_capstyle="butt")
    axes.use_sticky_edges = False


def _counted(findings: Findings, agent: str, env: str) -> str:
    return with_note(findings.label(agent), findings.sets.count_text(env, agent), 44)


def _summary(findings: Findings, env: str, statistic: str) -> pd.DataFrame:
    summary = findings.tables["summary"]
    return summary[(summary["env"] == env) & (summary["statistic"] == statistic)]


def final_scores(findings: Findings, env: str) -> Figure:
    means = _summary(findings, env, "mean")
    labels = [_counted(findings, agent, env) for agent in means["agent"]]
    figure, [axes] = panels(1, 1, 7.5, row_height(labels) + 1.0)
    for index, row in enumerate(means.itertuples()):
        scores, shade = findings.sets.by_env[env][row.agent], colour(findings, row.agent)
        _interval(axes, index, row.value, row.low, row.high, shade, row.note)
        # Spread over the row, so that equal scores stay apart.
        heights = index + np.linspace(-0.3, 0.3, len(scores) + 2)[1:-1]
        axes.plot(scores, heights, "o", color=shade, markersize=4, markeredgecolor="white", markeredgewidth=0.4)
    label_rows(axes, labels)
    axes.set_xlabel("Final score")
    caption = f"Dots: single runs. Line: mean. Bar: {interval_name(findings)}, hatched where it is approximate."
    return finish(figure, findings, f"{findings.label(env)}: final scores", caption)


def aggregates(findings: Findings) -> Figure:
    envs = findings.sets.shared_envs
    labels = [_counted(findings, agent, ALL) for agent in _summary(findings, ALL, "mean")["agent"]]
    figure, grid = panels(4, 4, 2.9, row_height(labels) + 1.0)
    for axes, (statistic, title) in zip(grid, _TITLES.items(), strict=True):
        for index, row in enumerate(_summary(findings, ALL, statistic).itertuples()):
            _interval(axes, index, row.value, row.low, row.high, colour(findings, row.agent), row.note)
        label_rows(axes, labels if axes is grid[0] else [""] * len(labels))
        axes.set(title=title, xlabel="Lower is better" if statistic == "optimality_gap" else "Normalised score")
    caption = f"Bar: {interval_name(findings, of_a_mean=False)}, hatched where it is approximate."
    left_out = findings.sets.envs_left_out()
    return finish(figure, findings, f"Across {len(envs)} envs", f"{caption} This {left_out}." if left_out else caption)


def improvement(findings: Findings, env: str) -> Figure:
    pairs = findings.tables["comparisons"]
    pairs = pairs[pairs["env"] == env]
    title = f"{'Across envs' if env == ALL else findings.label(env)}: probability of improvement"
    if len(pairs) > _MOST_PAIRS and pairs["other"].nunique() > 1:
        return finish(_improvement_matrix(findings, pairs, env), findings, title, "Intervals are in comparisons.csv.")
    labels = [
        f"{_counted(findings, r.agent, env)}\nover {_counted(findings, r.other, env)}" for r in pairs.itertuples()
    ]
    figure, [axes] = panels(1, 1, 7.5, row_height(labels) + 1.0)
    for index, row in enumerate(pairs.itertuples()):
        _interval(
            axes, index, row.p_improvement, row.p_improvement_low, row.p_improvement_high, colour(findings, row.agent)
        )
    label_rows(axes, labels)
    axes.axvline(0.5, color=GREY, linestyle=":", linewidth=0.8)
    axes.set(xlim=(-0.02, 1.02), xlabel="Chance that a run of the first beats a run of the second")
    by_ranks = "95% interval that inverts the Mann-Whitney test"
    caption = f"Ties count half. Bar: {by_ranks if findings.analysis['interval'] == 't' else interval_name(findings)}."
    return finish(figure, findings, title, caption)


def _improvement_matrix(findings: Findings, pairs: pd.DataFrame, env: str) -> Figure:
    agents = [agent for agent in findings.agents if agent in {*pairs["agent"], *pairs["other"]}]
    chances = np.full((len(agents), len(agents)), np.nan)
    for row in pairs.itertuples():
        first, second = agents.index(row.agent), agents.index(row.other)
        chances[first, second], chances[second, first] = row.p_improvement, 1 - row.p_improvement
    labels = [f"{number}: {_counted(findings, agent, env)}" for number, agent in enumerate(agents, 1)]
    figure, [axes] = panels(1, 1, 5 + 0.28 * len(agents), row_height(labels) + 1.0)
    image = axes.imshow(chances, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, label="Chance that the row beats the column")
    axes.set_yticks(range(len(agents)), labels)
    axes.set_xticks(range(len(agents)), map(str, range(1, len(agents) + 1)))
    axes.grid(False)
    return figure


def sweep(findings: Findings, env: str, family: str, key: str) -> Figure:
    """Score against one swept key, with a series for each combination of the others."""
    means = _summary(findings, env, "mean").set_index("agent")
    series: dict[str, list[tuple[str, str]]] = {}
    for agent, entry in findings.swept.items():
        if entry["family"] == family and agent in means.index:
            others = ", ".join(f"{name}={text}" for name, text in entry["values"].items() if name != key)
            series.setdefault(others, []).append((agent, entry["values"][key]))
    values = list(dict.fromkeys(text for members in series.values() for _, text in members))
    figure, [axes] = panels(1, 1, max(6.5, 0.9 * len(values)), 3.4)
    shifts = np.linspace(-0.3, 0.3, len(series) + 2)[1:-1]
    handles: list[Any] = []
    for index, (members, shift) in enumerate(zip(series.values(), shifts, strict=True)):
        x, marker = [values.index(text) + shift for _, text in members], "osD^vP*X"[index % 8]
        line: dict[str, Any] = {
            "color": "#999999",
            "linewidth": 0.9,
            "linestyle": agent_style(10 * index)[1],
            "marker": marker,
        }
        handles += axes.plot(x, [means.at[agent, "value"] for agent, _ in members], **line)
        for place, (agent, _) in zip(x, members, strict=True):
            row, scores, shade = means.loc[agent], findings.sets.by_env[env][agent], colour(findings, agent)
            axes.plot([place, place], [row["low"], row["high"]], color=shade, linewidth=1.5)
            axes.plot(place, row["value"], marker, color=shade, markersize=7)
            axes.plot(np.full(len(scores), place + 0.04), scores, ".", color=shade, alpha=0.45)
    axes.set_xticks(range(len(values)), [wrapped(value, 11) for value in values])
    axes.set(xlabel=key, ylabel="Final score", xlim=(-0.5, len(values) - 0.5))
    if len(series) > 1:
        figure.set_figwidth(figure.get_figwidth() + 2.2)
        figure.legend(handles, [wrapped(name) for name in series], loc="outside right center")
    agents = [agent for members in series.values() for agent, _ in members]
    counts = " or ".join(map(str, sorted({means.at[agent, "n"] for agent in agents})))
    short = "".join(f" {_counted(findings, agent, env)}." for agent in agents if findings.sets.left_out[env, agent])
    caption = f"Marker: mean of {counts} runs, with its {interval_name(findings)}. Dots: single runs.{short}"
    return finish(figure, findings, f"{findings.label(env)}: {findings.label(family)} by {key}", caption)

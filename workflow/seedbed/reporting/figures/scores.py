"""Figures of a metric's values, and of comparisons between agents."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes

from seedbed.reporting.figures.axes import label_rows, offsets
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.interval_captions import interval_of_rows
from seedbed.reporting.figures.style import GREY
from seedbed.reporting.text.wording import (
    axis_name,
    capitalised,
    is_final_score,
    join_labels,
    join_names,
    metric_name,
    normalised_name,
    sign_on,
)
from seedbed.stats.findings import Findings
from seedbed.stats.inference.caveats import Caveat, is_approximate
from seedbed.stats.inference.decisions import Verdict
from seedbed.stats.inference.score_sets import ALL

_STATISTIC_TITLES = {"iqm": "IQM", "mean": "Mean", "median": "Median", "optimality_gap": "Optimality gap"}
# More pairs than this are drawn as a matrix, and not as a row each.
_MOST_PAIRS = 28
_VERDICT_SIGNS = {Verdict.BETTER: "+", Verdict.WORSE: "−", Verdict.EQUIVALENT: "=", Verdict.NOT_COMPARABLE: "×"}
_IMPROVEMENT_INTERVALS = {"bounded": "Gaffke's interval", "percentile": "percentile bootstrap interval"}


def scored_envs(findings: Findings) -> list[str]:
    """The envs on which some run has a value of the present metric."""
    return [env for env, by_agent in findings.sets.by_env.items() if any(map(len, by_agent.values()))]


def _draw_estimate(axes: Axes, y: float, value: float, low: float, high: float, colour: str) -> None:
    """Draws the interval as a bar, and the value as a line across it."""
    axes.barh(y, high - low, height=0.6, left=low, color=colour, alpha=0.4, linewidth=0)
    axes.plot([value, value], [y - 0.33, y + 0.33], color=colour, solid_capstyle="butt")
    axes.use_sticky_edges = False


def _shade_leaders(axes: Axes, findings: Findings, env: str, agents: list[str]) -> None:
    """`agents` are those of the panel's rows."""
    for agent in findings.standings.on(env).leading:
        y = agents.index(agent)
        axes.axhspan(y - 0.46, y + 0.46, color="#ececec", linewidth=0, zorder=0)


def _standing_caption(findings: Findings, envs: list[str]) -> list[str]:
    """Sentences on what `_shade_leaders` has drawn."""
    standings = {env: findings.standings.on(env) for env in envs}
    sentences = []
    if any(each.leading for each in standings.values()):
        sentences.append("Grey rows: the best, and those that cannot be told from it.")
    for env, each in standings.items():
        if each.not_comparable:
            place = f" on {findings.label(env)}" if len(envs) > 1 else ""
            sentences.append(f"Not comparable with the best{place}: {join_labels(findings, each.not_comparable)}.")
    return sentences


def approximate_caption(findings: Findings, rows: pd.DataFrame) -> str:
    """A sentence on the agents whose interval these rows of the summary call approximate."""
    agents = {row.agent: None for row in rows.itertuples() if is_approximate(row.caveats)}
    if not agents:
        return ""
    if all(map(is_approximate, rows["caveats"])):
        return "The intervals are approximate."
    return f"Some intervals are approximate, of {join_labels(findings, agents)}."


def label_with_count(canvas: Canvas, env: str, agent: str) -> str:
    """An agent's label, with the number of its runs that have a score on the env."""
    findings = canvas.findings
    name, count = findings.label(agent), findings.sets.count_text(env, agent)
    is_one_of_many = env != ALL and len(findings.envs) > 1
    canvas.record_count(f"{name} on {findings.label(env)}" if is_one_of_many else name, count)
    return canvas.with_count(name, count)


def draw_runs(axes: Axes, x: np.ndarray, y: np.ndarray, diverged: np.ndarray, colour: str) -> None:
    """Draws a dot for each run, and a cross for each that diverged and counts at the floor."""
    size = 2 / 3 * rcParams["lines.markersize"] + 0.5
    axes.plot(x[~diverged], y[~diverged], "o", color=colour, markersize=size, markeredgecolor="white", mew=0.4)
    if diverged.any():
        axes.plot(x[diverged], y[diverged], "x", color=colour, markersize=size + 1)


def keep_runs_apart(axes: Axes, axis: str, findings: Findings, envs: list[str], agents: Collection[str]) -> str:
    """Keeps wide intervals from squeezing the runs together. Gives a sentence if that cuts one off."""
    by_env = findings.sets.by_env
    values = np.concatenate([[], *(own for env in envs for agent, own in by_env[env].items() if agent in agents)])
    if len(set(values)) < 2:
        return ""
    room = np.ptp(values)
    drawn = axes.dataLim.intervalx if axis == "x" else axes.dataLim.intervaly
    low, high = getattr(axes, f"get_{axis}lim")()
    if drawn[0] >= values.min() - room and drawn[1] <= values.max() + room:
        return ""
    axes.set(**{f"{axis}lim": (max(low, values.min() - room), min(high, values.max() + room))})
    return "The axis cuts off intervals that reach far beyond the runs."


def runs_caption(findings: Findings, envs: list[str]) -> str:
    """Says what the marks of `draw_runs` are."""
    if any(findings.sets.count(env, agent).diverged for env in envs for agent in findings.sets.by_env[env]):
        return "Dots: single runs. Crosses: diverged runs, counted at the floor."
    return "Dots: single runs."


def sweep_caption(findings: Findings, rows: pd.DataFrame) -> str:
    """A sentence on the agents that these rows of the summary mark as the best of a sweep."""
    chosen = [row for row in rows.itertuples() if Caveat.BEST_OF_SWEEP in row.caveats]
    if not chosen:
        return ""
    names = [findings.label(row.agent) for row in chosen]
    if rows["env"].nunique() > 1:
        names = [f"{name} on {findings.label(row.env)}" for name, row in zip(names, chosen, strict=True)]
    return f"Chosen after the fact as the best of a sweep: {join_names(names)}."


def _row_labels(canvas: Canvas, env: str) -> list[str]:
    return [label_with_count(canvas, env, agent) for agent in canvas.findings.sets.by_env[env]]


def _draw_scores(axes: Axes, canvas: Canvas, env: str, has_labels: bool = True) -> None:
    findings = canvas.findings
    means = findings.tables.summary_of(env, "mean")
    for y, row in enumerate(means.itertuples()):
        colour = canvas.line_styles[row.agent].colour
        _draw_estimate(axes, y, row.value, row.low, row.high, colour)
        values = findings.sets.by_env[env][row.agent]
        draw_runs(axes, values, y + offsets(len(values), 0.3), findings.sets.diverged[env, row.agent], colour)
    _shade_leaders(axes, findings, env, list(means["agent"]))
    label_rows(axes, _row_labels(canvas, env), has_labels)
    axes.set_xlabel(axis_name(findings, env))


def _scores_caption(findings: Findings, envs: list[str]) -> list[str]:
    means = pd.concat([findings.tables.summary_of(env, "mean") for env in envs])
    return [
        f"{runs_caption(findings, envs)} Line: mean. Bar: {interval_of_rows(findings, means)}.",
        approximate_caption(findings, means),
        *_standing_caption(findings, envs),
        sweep_caption(findings, means),
    ]


def scores(canvas: Canvas, env: str) -> None:
    """Draws a row for each agent on one env, with its runs' values and their mean."""
    findings = canvas.findings
    axes = canvas.one_panel(width=7.0, height=canvas.rows_height(_row_labels(canvas, env)), is_text=True)
    _draw_scores(axes, canvas, env)
    cut = keep_runs_apart(axes, "x", findings, [env], findings.agents)
    name = "final scores" if is_final_score(findings, env) else metric_name(findings, env)
    canvas.finish(f"{capitalised(name)} on {findings.label(env)}", *_scores_caption(findings, [env]), cut)


def scores_on_each_env(canvas: Canvas) -> None:
    """Draws what `scores` does, with a panel for each env."""
    findings = canvas.findings
    envs = scored_envs(findings)
    labels = [_row_labels(canvas, env) for env in envs]
    are_alike = all(own == labels[0] for own in labels)
    height = max(map(canvas.rows_height, labels)) + 0.2
    grid = canvas.panels(len(envs), 4, width=3.4 if are_alike else 4.5, height=height, is_text=True)
    cut = ""
    for axes, env in zip(grid, envs, strict=True):
        _draw_scores(axes, canvas, env, has_labels=not are_alike or axes in canvas.first_column)
        axes.set_title(findings.label(env))
        cut = keep_runs_apart(axes, "x", findings, [env], findings.agents) or cut
    canvas.finish(f"{capitalised(metric_name(findings, ALL))} on each env", *_scores_caption(findings, envs), cut)


def floor_caption(findings: Findings) -> str:
    """A sentence for a figure across envs in which diverged runs count."""
    if any(findings.sets.count(ALL, agent).diverged for agent in findings.sets.agents_on(ALL)):
        return "Diverged runs count at the floor."
    return ""


def left_out_caption(findings: Findings) -> list[str]:
    """Sentences on the envs and agents that a figure across envs leaves out."""
    sentences = []
    if envs := findings.sets.envs_left_out():
        sentences.append(f"This {envs}.")
    if agents := findings.sets.agents_left_out():
        sentences.append(f"Left out, for lack of scores on some of these envs: {join_labels(findings, agents)}.")
    return sentences


def aggregates(canvas: Canvas) -> None:
    """Draws a panel for each statistic across envs, with a row for each agent."""
    findings = canvas.findings
    iqms = findings.tables.summary_of(ALL, "iqm")
    labels = [label_with_count(canvas, ALL, agent) for agent in iqms["agent"]]
    grid = canvas.panels(4, 4, width=2.9, height=canvas.rows_height(labels) + 0.3, is_text=True)
    for axes, (statistic, title) in zip(grid, _STATISTIC_TITLES.items(), strict=True):
        for y, row in enumerate(findings.tables.summary_of(ALL, statistic).itertuples()):
            _draw_estimate(axes, y, row.value, row.low, row.high, canvas.line_styles[row.agent].colour)
        label_rows(axes, labels, visible=axes in canvas.first_column)
        x_name = "Lower is better" if statistic == "optimality_gap" else capitalised(normalised_name(findings))
        axes.set(title=title, xlabel=x_name)
    _shade_leaders(grid[0], findings, ALL, list(iqms["agent"]))
    rows = pd.concat([findings.tables.summary_of(ALL, statistic) for statistic in _STATISTIC_TITLES])
    sentences = [f"Line: the statistic over the n runs of all envs. Bar: {interval_of_rows(findings, rows)}."]
    rough = dict.fromkeys(row.statistic for row in rows.itertuples() if is_approximate(row.caveats))
    if rough:
        sentences.append(f"It is approximate under {join_names(_STATISTIC_TITLES[statistic] for statistic in rough)}.")
    sentences += ["The IQM ranks the agents.", *_standing_caption(findings, [ALL])]
    sentences += [floor_caption(findings), sweep_caption(findings, iqms), *left_out_caption(findings)]
    canvas.finish(f"{capitalised(normalised_name(findings))} across {len(findings.sets.shared_envs)} envs", *sentences)


def improvement(canvas: Canvas, env: str) -> None:
    """Draws the probability of improvement of each pair that was compared on an env, or across envs for `ALL`."""
    findings = canvas.findings
    pairs = findings.tables.comparisons_on(env)
    place = "across envs" if env == ALL else f"on {findings.label(env)}"
    title = f"Probability of improvement in {metric_name(findings, env)}, {place}"
    verdict = f"verdict on the difference of the {'IQMs' if env == ALL else 'means'}"
    rules = ["Lower is better."] if sign_on(findings, env) < 0 else []
    rules.append("Ties count half.")
    if any(findings.sets.count(env, agent).diverged for agent in {*pairs["agent"], *pairs["other"]}):
        rules.append("A diverged run loses to every run that did not diverge.")
    if env == ALL:
        rules += left_out_caption(findings)
    against_one_baseline = pairs["other"].nunique() == 1
    if len(pairs) > _MOST_PAIRS and not against_one_baseline:
        _improvement_matrix(canvas, env, pairs)
        shown = {*pairs["verdict"], *(Verdict(each).opposite for each in pairs["verdict"])}
        signs = [f"{sign} {each}" for each, sign in _VERDICT_SIGNS.items() if each in shown]
        key = ", ".join([*signs, "blank undecided"])
        canvas.finish(title, *rules, f"Signs: the row's {verdict} ({key}). Intervals are in comparisons.csv.")
        return
    interval = _IMPROVEMENT_INTERVALS.get(findings.analysis.interval, "interval that inverts the Mann-Whitney test")
    _improvement_rows(canvas, env, pairs)
    canvas.finish(title, *rules, f"Bar: 95% {interval}, for each pair alone. At the right: the {verdict}.")


def _improvement_rows(canvas: Canvas, env: str, pairs: pd.DataFrame) -> None:
    labels = [
        f"{label_with_count(canvas, env, pair.agent)}\nover {label_with_count(canvas, env, pair.other)}"
        for pair in pairs.itertuples()
    ]
    axes = canvas.one_panel(width=7.0, height=canvas.rows_height(labels), is_text=True)
    for y, pair in enumerate(pairs.itertuples()):
        probability = pair.p_improvement, pair.p_improvement_low, pair.p_improvement_high
        _draw_estimate(axes, y, *probability, canvas.line_styles[pair.agent].colour)
        axes.text(1.02, y, str(pair.verdict), transform=axes.get_yaxis_transform(), va="center", size=canvas.small)
    label_rows(axes, labels)
    axes.axvline(0.5, color=GREY, linestyle=":", linewidth=0.8)
    axes.set(xlim=(-0.02, 1.02), xlabel="Chance that a run of the first beats a run of the second")


def _improvement_matrix(canvas: Canvas, env: str, pairs: pd.DataFrame) -> None:
    findings = canvas.findings
    compared = {*pairs["agent"], *pairs["other"]}
    agents = [agent for agent in findings.agents if agent in compared]
    probabilities = np.full((len(agents), len(agents)), np.nan)
    for pair in pairs.itertuples():
        first = agents.index(pair.agent)
        second = agents.index(pair.other)
        probabilities[first, second] = pair.p_improvement
        probabilities[second, first] = 1 - pair.p_improvement
    numbers = [str(index + 1) for index in range(len(agents))]
    labels = [
        f"{number}: {label_with_count(canvas, env, agent)}" for number, agent in zip(numbers, agents, strict=True)
    ]
    axes = canvas.one_panel(width=5 + 0.28 * len(agents), height=canvas.rows_height(labels), is_text=True)
    image = axes.imshow(probabilities, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
    for pair in pairs.itertuples():
        first, second, verdict = agents.index(pair.agent), agents.index(pair.other), Verdict(pair.verdict)
        colour = "white" if abs(pair.p_improvement - 0.5) > 0.3 else "black"
        for x, y, each in ((second, first, verdict), (first, second, verdict.opposite)):
            if each in _VERDICT_SIGNS:
                axes.text(x, y, _VERDICT_SIGNS[each], ha="center", va="center", color=colour, in_layout=False)
    canvas.figure.colorbar(image, label="Chance that the row beats the column")
    axes.set_yticks(range(len(agents)), labels)
    axes.set_xticks(range(len(agents)), numbers)
    axes.grid(False)

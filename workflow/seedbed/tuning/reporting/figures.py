"""The figures of a search: the trials' curves, the score against each key, and the keys' importance."""

import math
from itertools import takewhile
from typing import Any, NamedTuple

from matplotlib import rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from seedbed.reporting.figures.axes import label_rows, offsets, short_ticks
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.style import GREY
from seedbed.reporting.figures.wrapping import text_width, wrapped
from seedbed.reporting.text.formatting import STEPS_AXIS
from seedbed.reporting.text.wording import capitalised
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.tuning.reporting.trials import (
    FAILURES,
    TrialOutcome,
    best_name,
    best_outcome,
    evaluated_quantity,
    key_importances,
    outcomes,
    score_rule,
    value_text,
)
from seedbed.tuning.state import TENTHS, Dimension, SearchFindings

# The height of the strip of failed trials, as a share of a panel.
_STRIP = 0.09
# Tick labels of this width in all fit under a panel. Wider ones are slanted.
_TICK_EMS = 18


class _TrialStyle(NamedTuple):
    colour: str
    marker: str
    marker_size: float
    line_width: float
    layer: int


# By the kind of trial, in the legend's order.
_STYLES = {
    "best": _TrialStyle("#D55E00", "*", 12, 2.4, 7),
    "own": _TrialStyle("#000000", "D", 8, 1.6, 6),
    "finished": _TrialStyle("#0072B2", "o", 4.5, 0.9, 4),
    "running": _TrialStyle("#009E73", "^", 4, 0.8, 3),
    "cut": _TrialStyle("#AAAAAA", "v", 4, 0.7, 2),
    "failed": _TrialStyle("#882255", "x", 5, 0.8, 5),
}


def _size(style: _TrialStyle) -> float:
    """The marker's size in the present style."""
    return style.marker_size * math.sqrt(rcParams["lines.markersize"] / rcParamsDefault["lines.markersize"])


def _search_of(findings: Findings, env: str, agent: str) -> SearchFindings:
    return next(search for search in findings.searches if (search.env, search.agent) == (env, agent))


def _trials_by_kind(search: SearchFindings) -> dict[str, list[TrialOutcome]]:
    """The best trial and trial 0 also count under their status."""
    by_kind: dict[str, list[TrialOutcome]] = {kind: [] for kind in _STYLES}
    if best := best_outcome(search):
        by_kind["best"].append(best)
    for trial in outcomes(search):
        if trial.number == 0:
            by_kind["own"].append(trial)
        by_kind["failed" if trial.status in FAILURES else trial.status].append(trial)
    return {kind: trials for kind, trials in by_kind.items() if trials}


def _add_legend(canvas: Canvas, search: SearchFindings, handles: dict[str, Line2D]) -> None:
    labels = []
    for kind, trials in _trials_by_kind(search).items():
        if kind == "best":
            labels.append(f"{best_name(search)} (trial {trials[0].number})")
        elif kind == "own":
            labels.append("Own settings (trial 0)")
        else:
            canvas.record_count(f"{kind} trials", f"n = {len(trials)}")
            labels.append(canvas.with_count(capitalised(kind), str(len(trials))))
    canvas.legend(list(handles.values()), labels)


def _axis_name(search: SearchFindings, name: str) -> str:
    return f"{name}\n(lower is better)" if search.design.lower_is_better else name


def _key_label(key: str) -> str:
    """The key, broken after a dot where it is long."""
    return wrapped(key.replace(".", ". "), 20).replace(". ", ".")


def trial_curves(canvas: Canvas, env: str, agent: str) -> None:
    """Draws each trial's evaluations on the search's first seed."""
    findings = canvas.findings
    search = _search_of(findings, env, agent)
    # Envs may have unlike budgets.
    tenth = 100 / TENTHS if env == ALL else search.steps[0] / TENTHS
    axes = canvas.one_panel(width=6.5, height=3.6)
    handles = {}
    for kind, trials in _trials_by_kind(search).items():
        style = _STYLES[kind]
        line: dict[str, Any] = {"color": style.colour, "linewidth": style.line_width, "zorder": style.layer}
        if kind == "own":
            line |= {"linestyle": "dashed", "zorder": _STYLES["best"].layer + 1}
        else:
            line |= {"marker": style.marker, "markersize": _size(style), "markevery": [-1]}
        handles[kind] = Line2D([], [], **line)
        for trial in trials:
            curve = list(takewhile(math.isfinite, trial.observations[0].curve))
            if curve:
                axes.plot([tenth * count for count in range(1, len(curve) + 1)], curve, **line)
    how = "with the mean of its logs in" if search.design.restarts else "evaluated at"
    caption = f"Each line is a trial on the first tuning seed, {how} each tenth of its steps."
    if search.design.cut is not None:
        axes.axvline(tenth * search.design.cut, color=GREY, linestyle=":", linewidth=1)
        caption += " Dotted: the cut, after which only the best third go on."
    if any(observation.assignment.seed_index for observation in search.state.observations):
        caption += " The finalists trained on more seeds, which decided between them and are not shown."
    if "failed" in handles:
        caption += " A trial that failed before its first evaluation has no line."
    short_ticks(axes)
    axes.set(
        xlim=(0, 1.03 * tenth * TENTHS),
        xlabel="Share of each env's steps (%)" if env == ALL else STEPS_AXIS,
        ylabel=_axis_name(search, capitalised(evaluated_quantity(findings, search))),
    )
    _add_legend(canvas, search, handles)
    canvas.finish(f"The trials in {_the_search(findings, search)}", caption)


def score_by_keys(canvas: Canvas, env: str, agent: str) -> None:
    """Draws a panel for each key, with each trial's score against its value."""
    findings = canvas.findings
    search = _search_of(findings, env, agent)
    space = search.design.space
    trials = outcomes(search)
    by_kind = _trials_by_kind(search)
    grid = canvas.panels(len(space), 3, width=3.1, height=2.5)
    for axes, (key, dimension) in zip(grid, space.items(), strict=True):
        values = {trial.number: trial.values[key] for trial in trials}
        if dimension.kind == "choice":
            places = _lay_out_choices(axes, dimension, values)
        else:
            places = _lay_out_range(axes, dimension, values)
        _draw_scores(axes, by_kind, places)
        axes.set_xlabel(_key_label(key))
        _set_score_axis(axes, trials)
        axes.set_ylabel(_axis_name(search, "Tuning score"))
    _add_legend(canvas, search, {kind: Line2D([], [], **_marker(kind)) for kind in by_kind})
    caption = f"Each point is a trial. Its score is {score_rule(findings, search)}, averaged over its seeds."
    if by_kind.keys() & {"cut", "running"}:
        caption += " A trial that did not finish has its score at the cut, after less training."
    if "failed" in by_kind:
        caption += " Failed trials have no score, and lie in the strip below."
    if any(dimension.kind == "choice" for dimension in space.values()):
        caption += " Within a choice, trials are spread in their order."
    caption += " Trial 0 is left out where its value has no place on the axis."
    canvas.finish(f"Score against each key in {_the_search(findings, search)}", caption)


def _marker(kind: str) -> dict[str, Any]:
    style = _STYLES[kind]
    marker = {"color": style.colour, "marker": style.marker, "markersize": _size(style), "zorder": style.layer}
    if kind == "own":
        marker["markerfacecolor"] = "none"
    return marker | {"linestyle": "none"}


def _lay_out_choices(axes: Axes, dimension: Dimension, values: dict[int, Any]) -> dict[int, float]:
    """Labels the x axis, and returns each trial's place on it. The own value gets a place even if it is no choice."""
    choices = list(dimension.values)
    choices += [value for value in values.values() if value not in choices]
    places: dict[int, float] = {}
    for position, choice in enumerate(choices):
        trials = [trial for trial, value in values.items() if value == choice]
        places |= dict(zip(trials, position + offsets(len(trials), 0.3), strict=True))
    texts = [value_text(choice) for choice in choices]
    axes.set_xticks(range(len(choices)), [wrapped(text, 16) for text in texts])
    if len(texts) * max(map(text_width, texts)) > _TICK_EMS:
        for label in axes.get_xticklabels():
            label.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(choices) - 0.5)
    axes.grid(axis="x", visible=False)
    return places


def _lay_out_range(axes: Axes, dimension: Dimension, values: dict[int, Any]) -> dict[int, float]:
    """Scales the x axis to show the whole range, and returns the place of each trial that can have one."""
    places = {trial: value for trial, value in values.items() if type(value) in (int, float) and math.isfinite(value)}
    low, high = dimension.values
    if dimension.kind == "log":
        places = {trial: value for trial, value in places.items() if value > 0}
        axes.set_xscale("log")
        # Matplotlib writes powers of ten as mathematics, which figures here show as plain text.
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    if dimension.kind == "log" and high >= 100 * low:
        axes.xaxis.set_major_locator(LogLocator(numticks=5))
    elif dimension.kind == "log" and high >= 5 * low:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=dimension.kind == "int"))
    axes.update_datalim([(low, 0), (high, 0)], updatey=False)
    return places


def _draw_scores(axes: Axes, by_kind: dict[str, list[TrialOutcome]], places: dict[int, float]) -> None:
    for kind, trials in by_kind.items():
        placed = [trial for trial in trials if trial.number in places]
        scores = {trial.number: trial.score for trial in placed if trial.score is not None}
        if scores:
            axes.plot([places[number] for number in scores], list(scores.values()), **_marker(kind))
        if failed := [places[trial.number] for trial in placed if trial.score is None]:
            axes.plot(failed, [_STRIP / 2] * len(failed), transform=axes.get_xaxis_transform(), **_marker(kind))


def _set_score_axis(axes: Axes, trials: list[TrialOutcome]) -> None:
    """Gives every panel the same limits, whichever trials it leaves out."""
    scores = [trial.score for trial in trials if trial.score is not None]
    margin = 0.07 * (max(scores) - min(scores) or abs(scores[0]) or 1)
    bottom, top = min(scores) - margin, max(scores) + margin
    axes.set_ylim(bottom, top)
    if len(scores) < len(trials):
        # No tick may lend the strip a score.
        axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= top])
        axes.set_ylim(bottom - (top - bottom) * _STRIP / (1 - _STRIP), top)
        axes.axhspan(axes.get_ylim()[0], bottom, color="#f1f1f1", linewidth=0)


def importance(canvas: Canvas, env: str, agent: str) -> None:
    """Draws how much each key sets the best trials apart."""
    findings = canvas.findings
    search = _search_of(findings, env, agent)
    shares = key_importances(search)
    labels = [_key_label(key) for key in shares]
    axes = canvas.one_panel(width=7.0, height=canvas.rows_height(labels), is_text=True)
    bars = axes.barh(range(len(shares)), list(shares.values()), height=0.65, color=_STYLES["finished"].colour)
    axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=canvas.small)
    label_rows(axes, labels)
    axes.set(xlim=(0, 1.08), xlabel="Share of importance")
    caption = (
        f"How much each key sets the best quarter of the {len(outcomes(search))} trials apart, by Optuna's PED-ANOVA. "
        "It is a rough guide, and holds only for these ranges."
    )
    canvas.finish(f"Importance of each key in {_the_search(findings, search)}", caption)


def _the_search(findings: Findings, search: SearchFindings) -> str:
    place = "across envs" if search.env == ALL else f"on {findings.label(search.env)}"
    return f"the tuning of {findings.label(search.agent)} {place}"

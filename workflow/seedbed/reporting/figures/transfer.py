"""The train-by-test figure: what policies score on the env that they were trained on, and in its tests."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage

from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.interval_captions import any_interval
from seedbed.reporting.figures.wrapping import wrapped
from seedbed.reporting.text.wording import axis_name, with_direction
from seedbed.stats.findings import Findings
from seedbed.stats.inference.caveats import Method, is_approximate

_ITSELF = "itself"


@dataclass(frozen=True)
class _TransferCell:
    text: str
    # The mean, if it is a return on the env's own id. Others have their own scales.
    shade: float = math.nan
    method: Method | None = None
    is_approximate: bool = False


def tested_envs(findings: Findings) -> list[str]:
    """The envs on which some run has a score in a test."""
    agents = findings.agents
    return [
        env
        for env, settings in findings.envs.items()
        if any(findings.metrics[test].sets.has_scores(env, agent) for test in settings.tests() for agent in agents)
    ]


def train_by_test(canvas: Canvas) -> None:
    """Draws a panel for each agent, with a row for each env that has tests, and a column for itself and each test."""
    findings = canvas.findings
    envs = tested_envs(findings)
    tests = list(dict.fromkeys(test for env in envs for test in findings.envs[env].tests()))
    views = [findings, *map(findings.for_metric, tests)]
    agents = [
        agent
        for agent in findings.agents
        if any(view.sets.has_scores(env, agent) for view in views[1:] for env in envs)
    ]
    tables = {agent: [[_cell(canvas, view, env, agent) for view in views] for env in envs] for agent in agents}
    cells = [cell for table in tables.values() for row in table for cell in row]
    shades = [cell.shade for cell in cells if math.isfinite(cell.shade)]
    scale = Normalize(min(shades, default=0), max(shades, default=1))

    width = 1.35 * len(views) + 1.6
    height = (0.17 * max(cell.text.count("\n") for cell in cells) + 0.35) * len(envs) + 0.8
    grid = canvas.panels(len(agents), max(1, int(13 / width)), width, height, is_text=True)
    for axes, agent in zip(grid, agents, strict=True):
        image = _draw_table(axes, tables[agent], scale, canvas.small)
        axes.set_xticks(range(len(views)), [_ITSELF, *(wrapped(findings.label(test), 9) for test in tests)])
        axes.set_yticks(range(len(envs)), [wrapped(findings.label(env), 11) for env in envs])
        axes.set(title=wrapped(findings.label(agent)), xlabel="Tested on", ylabel="Trained on")
    if shades:
        canvas.figure.colorbar(image, ax=grid, label="Mean return", fraction=0.03)
    caption = f"Each cell: the mean over n runs, and its {any_interval([cell.method for cell in cells])}."
    if any(cell.is_approximate for cell in cells):
        caption += " After ~, it is approximate."
    caption += " Tests on another id, and quantities other than the return, have no colour."
    canvas.finish("Scores on the env of training and in its tests", caption)


def _cell(canvas: Canvas, view: Findings, env: str, agent: str) -> _TransferCell:
    """`view` has the column's metric."""
    if agent not in view.sets.by_env.get(env, {}):
        return _TransferCell("")
    count = view.sets.count_text(env, agent)
    canvas.record_count(f"{view.label(agent)} on {view.label(env)} ({view.label(view.metric or _ITSELF)})", count)
    counts = [wrapped(count, 12)] if canvas.shows_counts else []
    if not view.sets.has_scores(env, agent):
        return _TransferCell("".join(counts))
    mean = view.tables.summary_of(env, "mean").set_index("agent").loc[agent]
    method, is_rough = mean["method"], is_approximate(mean["caveats"])
    lines = [_number(mean["value"])]
    if math.isfinite(mean["low"]) and math.isfinite(mean["high"]):
        mark = "~" if is_rough else ""
        lines.append(f"{mark}[{_number(mean['low'])}, {_number(mean['high'])}]")
    lines += counts
    if quantity := _other_quantity(view, env):
        return _TransferCell("\n".join([wrapped(quantity, 12), *lines]), math.nan, method, is_rough)
    if view.metric in view.envs[env].tests_elsewhere:
        return _TransferCell("\n".join(lines), math.nan, method, is_rough)
    return _TransferCell("\n".join(lines), mean["value"], method, is_rough)


def _other_quantity(view: Findings, env: str) -> str | None:
    """What a cell shows, unless that is the return that its column leads one to expect."""
    metric = view.metric_on(env)
    measure = metric.measure
    is_return = measure.is_of_returns and not (measure.is_of_a_curve or metric.scale.lower_is_better)
    if view.metric is None:
        return None if is_return and not measure.test and measure.model == "final" else axis_name(view, env)
    if measure.test != view.metric:
        return axis_name(view, env)  # Another env has a test of this metric's name.
    return None if is_return else with_direction(view, env, view.label(measure.tag or "return"))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _draw_table(axes: Axes, table: list[list[_TransferCell]], scale: Normalize, size: float) -> AxesImage:
    shades = np.array([[cell.shade for cell in row] for row in table])
    image = axes.imshow(shades, cmap="Blues", norm=scale, aspect="auto")
    for y, row in enumerate(table):
        for x, cell in enumerate(row):
            is_dark = math.isfinite(cell.shade) and scale(cell.shade) > 0.6
            axes.text(x, y, cell.text, ha="center", va="center", fontsize=size, color="white" if is_dark else "black")
    axes.grid(visible=False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return image

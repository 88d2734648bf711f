"""Draws a figure of `paper.figures`, for the workflow and for `Results.figure`."""

import glob
import traceback
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from seedbed.config.experiment import errors_in
from seedbed.config.figure_kinds import KINDS
from seedbed.config.resolved import load_resolved
from seedbed.config.schema.paper import Paper, PaperFigure
from seedbed.config.validation import validate
from seedbed.console import warn
from seedbed.errors import UserError, suggest
from seedbed.files import write_file
from seedbed.metrics import RETURN_TAG, RETURN_TAGS
from seedbed.records import read_record
from seedbed.reporting.figures.style import StyledFigure, save
from seedbed.reporting.paper.canvas import PaperCanvas
from seedbed.reporting.paper.kinds import figure_of_kind
from seedbed.results.findings import load_findings
from seedbed.results.layout import Layout
from seedbed.results.record import ExperimentRecord
from seedbed.results.shown_runs import load_runs
from seedbed.stats.curves.collector import CurveCollector
from seedbed.stats.curves.iqm import iqm_over_training
from seedbed.stats.findings import Findings
from seedbed.stats.selection import select
from seedbed.usercode.importing import import_object

# Of a figure that the user draws, where the config gives no height.
_HEIGHT_TO_WIDTH = 0.62
# In inches.
_SMALLEST_PANEL = 0.3


def write_figure(figure: StyledFigure, layout: Layout, name: str, formats: list[str]) -> None:
    """Saves the figure in each format, and its caption beside it."""
    try:
        has_all_letters = save(figure, layout.paper / name, formats)
    except ValueError as error:  # Such as maths that a user's function has mistyped.
        raise UserError(f"Matplotlib cannot draw it: {str(error).strip()}") from None
    if not has_all_letters:
        warn(f"paper.figures.{name}: the font lacks some of its letters. Name one that has them in paper.font.")
    if max(min(axes.bbox.width, axes.bbox.height) for axes in figure.axes) < _SMALLEST_PANEL * figure.dpi:
        warn(f"paper.figures.{name}: its text leaves little room for the panels. Raise `width` or `height`.")
    write_file(layout.paper / f"{name}.caption.tex", figure.caption)


def figure_on_request(results: object, layout: Layout, name: str | None, keys: dict[str, Any]) -> StyledFigure:
    """Implements `Results.figure`, which describes `name` and `keys`.

    :param results: what `seedbed.load` returns, for a function of the user's.
    """
    paper = load_resolved(layout.resolved_config.read_bytes())["paper"] if layout.resolved_config.exists() else {}
    figures = paper.get("figures", {})
    if name is not None and name not in figures and name not in KINDS:
        raise UserError(f"{layout.folder} has no figure {name}. {suggest(name, [*figures, *KINDS])}")
    given = {} if name is None else figures.get(name, {"kind": name})
    of_page = {key: value for key, value in keys.items() if key in Paper.model_fields}
    own = {key: value for key, value in keys.items() if key not in of_page}
    with errors_in("figure()"):
        page, figure_keys = validate(Paper, paper | of_page), validate(PaperFigure, given | own)
    is_partial = read_record(layout.experiment_record, ExperimentRecord).partial
    return paper_figure(results, layout, load_findings(layout, is_partial), page, figure_keys)


def paper_figure(results: object, layout: Layout, findings: Findings, paper: Paper, keys: PaperFigure) -> StyledFigure:
    """Draws one entry of `paper.figures`.

    :param results: what `seedbed.load` returns, for a function of the user's.
    """
    if keys.is_custom:
        canvas = PaperCanvas(findings, paper, keys)
        canvas.use_for_own_drawing()
        return canvas.draw(_draw_users, keys.kind, results)
    findings = select(findings, keys.metric, keys.envs, keys.agents)
    if keys.kind == "curves":
        findings = _with_one_tag(layout, findings, keys)
    elif keys.kind == "iqm" or keys.smooth:
        findings = _with_curves_of_runs(layout, findings, findings.analysis.tags, keys.smooth)
    if keys.band:
        findings = replace(findings, analysis=replace(findings.analysis, band=keys.band))
    planned = figure_of_kind(findings, keys)
    canvas = PaperCanvas(findings, paper, keys)
    return canvas.draw(planned.drawer, *planned.arguments)


def _draw_users(canvas: PaperCanvas, path: str, results: object) -> None:
    """Calls `draw(results, figure)`. A text that it returns is the caption."""
    width = canvas.width()
    canvas.figure.set_size_inches(width, _HEIGHT_TO_WIDTH * width)
    try:
        caption = import_object(path)(results, canvas.figure)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"{path} failed{_place_of(error, path)}: {type(error).__name__}: {error}") from error
    if not canvas.figure.axes:
        raise UserError(f"{path} drew no axes. Draw on the figure that it is given, as with `figure.subplots()`.")
    canvas.figure.set_figwidth(width)
    canvas.finish("", caption if isinstance(caption, str) else "")


def _place_of(error: BaseException, path: str) -> str:
    """The last line of the user's module that the error came through."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in frames if path.startswith(f"{frame.f_globals.get('__name__')}.")]
    if not own:
        return ""
    frame, line = own[-1]
    return f" in {Path(frame.f_code.co_filename).name}, line {line}"


def _with_one_tag(layout: Layout, findings: Findings, keys: PaperFigure) -> Findings:
    """The findings with the curves of the figure's tag alone."""
    known = [tag for by_tag in findings.curves.values() for tag in by_tag]
    tag = keys.tag or _default_tag(findings, known)
    if keys.smooth or tag not in known:
        findings = _with_curves_of_runs(layout, findings, [glob.escape(tag)], keys.smooth)
    curves = {env: {tag: by_tag[tag]} for env, by_tag in findings.curves.items() if tag in by_tag}
    if not curves:
        pairs = [(env, agent) for env in findings.envs for agent in findings.agents]
        logged = {tag for pair in pairs for run in islice(load_runs(findings, layout, *pair), 1) for tag in run.tags}
        raise UserError(f"tag: none of these runs has a curve of {tag}. {suggest(tag, sorted(logged))}")
    return replace(findings, curves=curves)


def _default_tag(findings: Findings, known: list[str]) -> str:
    """The metric's tag, or the first that has curves. Of the return's tags, it is the one that most envs have."""
    if findings.metric and findings.sets.by_env:
        env = next(iter(findings.sets.by_env))
        return findings.metric_on(env).measure.tag or findings.envs[env].return_tag or RETURN_TAG
    first = next(iter(known), RETURN_TAG)
    if first not in RETURN_TAGS:
        return first
    return max([first, *RETURN_TAGS], key=known.count)


def _with_curves_of_runs(layout: Layout, findings: Findings, tags: list[str], smooth: int | None) -> Findings:
    """Works the curves out again, since smoothing a band would not give the interval of the smoothed runs."""
    settings = replace(findings.analysis, tags=tags, smooth=smooth or findings.analysis.smooth)
    collector = CurveCollector(settings, findings.envs, warnings=[])
    for env in findings.envs:
        for agent in findings.agents:
            if runs := list(load_runs(findings, layout, env, agent)):
                collector.add(runs)
    collector.separate_axes()
    return replace(
        findings,
        analysis=settings,
        curves=collector.shown,
        diagnostics=collector.diagnostics,
        reductions=collector.reductions,
        iqm_curves=iqm_over_training(collector.returns, findings.sets, settings.interval),
    )

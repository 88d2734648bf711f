"""Builds `report.html`: one file that needs no network."""

import base64
from collections import Counter
from collections.abc import Iterator
from importlib import resources, util
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd

from seedbed.analysis.findings import Findings
from seedbed.analysis.run_tables import decision_table
from seedbed.analysis.score_sets import ALL
from seedbed.names import folder_name
from seedbed.records import as_plain
from seedbed.reporting import advice
from seedbed.reporting.answer import Answer, answers
from seedbed.reporting.catalogue import PlannedFigure, catalogue
from seedbed.reporting.charts import charts
from seedbed.reporting.methods import methods
from seedbed.reporting.search_catalogue import SEARCH_DRAWERS
from seedbed.reporting.search_summary import SearchSummary, summarise
from seedbed.reporting.typeset import Headline, headline, number, x_axis_name
from seedbed.reporting.video import Video

# What does not fit these budgets is linked, so that a report stays small enough to mail.
_FIGURE_BYTES = 7_000_000
_VIDEO_BYTES = 4_000_000
_TABLE_ROWS = 1500
_METRIC_TABLES = ("summary", "comparisons", "scores")


class _Result(NamedTuple):
    """A metric's answers, and the table under them."""

    answers: list[Answer]
    headline: Headline

    @classmethod
    def of(cls, findings: Findings) -> "_Result":
        return cls(answers(findings), headline(findings))


class _Media(NamedTuple):
    """A figure or a video on the page."""

    title: str
    link: str
    # The file itself as a data URL, or None if there was no room for it.
    source: str | None


class _Search(NamedTuple):
    """A search on the page."""

    summary: SearchSummary
    figures: list[_Media]


class _Table(NamedTuple):
    """A table on the page: the first of its `total` rows, as text."""

    name: str
    columns: list[str]
    rows: list[list[str]]
    total: int


class _Embedder:
    """Turns files into data URLs, as long as they fit a budget of bytes."""

    def __init__(self, budget: int, media_type: str) -> None:
        self.bytes_left = budget
        self.media_type = media_type

    def source(self, path: Path) -> str | None:
        if not path.exists() or path.stat().st_size > self.bytes_left:
            return None
        self.bytes_left -= path.stat().st_size
        return f"data:{self.media_type};base64,{base64.b64encode(path.read_bytes()).decode()}"


def render_report(findings: Findings, folder: Path, previews: Path, videos: list[Video]) -> str:
    """The text of the report, for the experiment in `folder`. `previews` holds a PNG of each figure."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(_asset("report.html.jinja"))
    chart_data = as_plain(charts(findings))
    figures = _figures(findings, previews)
    return template.render(
        findings=findings,
        score=_Result.of(findings),
        notes=[note for note in (advice.on_seeds(findings), advice.on_failures(findings)) if note],
        metrics={name: _Result.of(findings.for_metric(name)) for name in findings.metrics},
        methods=methods(findings),
        warnings=findings.warnings + [video.warning for video in videos if video.warning is not None],
        sections=_figures_by_section(findings, figures),
        searches=list(_searches(findings, figures)),
        charts=chart_data,
        x_name=x_axis_name(findings),
        tables=[table for table in _tables(findings) if table.total],
        videos=_recorded_videos(folder, videos),
        style=_asset("report.css"),
        script=_asset("report.js"),
        plotly=_plotly_source() if chart_data else "",
    )


def _figures(findings: Findings, previews: Path) -> dict[PlannedFigure, _Media]:
    figures = catalogue(findings)
    embedder = _Embedder(_FIGURE_BYTES, "image/png")
    sources = {figure: embedder.source(previews / f"{figure.stem}.png") for figure in _by_priority(figures)}
    linked_format = findings.analysis.formats[0]
    return {figure: _Media(figure.title, f"plots/{figure.stem}.{linked_format}", sources[figure]) for figure in figures}


def _figures_by_section(findings: Findings, figures: dict[PlannedFigure, _Media]) -> dict[str, list[_Media]]:
    sections: dict[str, list[_Media]] = {}
    for figure, media in figures.items():
        if not figure.drawer.startswith(SEARCH_DRAWERS):
            heading = "Across envs" if figure.section == ALL else findings.label(figure.section)
            sections.setdefault(heading, []).append(media)
    return sections


def _searches(findings: Findings, figures: dict[PlannedFigure, _Media]) -> Iterator[_Search]:
    of_searches = [figure for figure in figures if figure.drawer.startswith(SEARCH_DRAWERS)]
    for search in findings.searches:
        own = [figures[figure] for figure in of_searches if figure.arguments == (search.env, search.agent)]
        yield _Search(summarise(findings, search), own)


def _by_priority(figures: list[PlannedFigure]) -> list[PlannedFigure]:
    """The order in which figures get room: those across envs, and then each env's first before any env's second."""
    across_envs = [figure for figure in figures if figure.section == ALL]
    on_envs = [figure for figure in figures if figure.section != ALL]
    counted: Counter[str] = Counter()
    position_in_section = {}
    for figure in on_envs:
        position_in_section[figure] = counted[figure.section]
        counted[figure.section] += 1
    return across_envs + sorted(on_envs, key=lambda figure: position_in_section[figure])


def _recorded_videos(folder: Path, videos: list[Video]) -> list[_Media]:
    embedder = _Embedder(_VIDEO_BYTES, "video/mp4")
    recorded = []
    for video in videos:
        if video.file is not None:
            recorded.append(_Media(video.title, video.file, embedder.source(folder / video.file)))
    return recorded


def _tables(findings: Findings) -> Iterator[_Table]:
    """Each is named by its path under `tables/`."""
    if findings.decisions is not None:
        yield _table("decisions", decision_table(findings.decisions))
    for name, table in findings.tables.published().items():
        yield _table(name, table)
    for metric in findings.metrics:
        tables = findings.for_metric(metric).tables.published()
        for name in _METRIC_TABLES:
            yield _table(f"metrics/{folder_name(metric)}/{name}", tables[name], _TABLE_ROWS // len(findings.metrics))


def _table(name: str, table: pd.DataFrame, most_rows: int = _TABLE_ROWS) -> _Table:
    rows = [[_cell_text(value) for value in row] for row in table.head(most_rows).itertuples(index=False)]
    return _Table(name, list(table.columns), rows, total=len(table))


def _cell_text(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return number(value)
    return str(value)


def _asset(name: str) -> str:
    return (resources.files("seedbed.reporting") / "assets" / name).read_text(encoding="utf-8")


def _plotly_source() -> str:
    """Plotly's script, read without the time that importing Plotly takes."""
    found = util.find_spec("plotly")
    assert found is not None and found.origin is not None
    return (Path(found.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")

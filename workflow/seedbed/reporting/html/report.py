"""Builds `report.html`: one file that needs no network, and no other file."""

import os
from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from seedbed.records import as_plain
from seedbed.reporting.figures.catalogue import PlannedFigure, catalogue
from seedbed.reporting.html.charts import Chart, charts
from seedbed.reporting.html.embedded_files import EmbeddedFiles, packed
from seedbed.reporting.html.files import Media, embed_files, embed_videos
from seedbed.reporting.html.page import TEMPLATES, PageEnv, PageIndex, asset, plotly_source, script_with
from seedbed.reporting.html.runs import RunLoader, embed_runs
from seedbed.reporting.html.scoreboards import Placing, Scoreboard, scoreboards
from seedbed.reporting.html.tables import embed_tables
from seedbed.reporting.html.video import Video
from seedbed.reporting.text.answer import env_sentences, study_sentence
from seedbed.reporting.text.definitions import definition
from seedbed.reporting.text.methods import methods
from seedbed.reporting.text.settings import settings_tables
from seedbed.reporting.text.warnings import answer_warnings
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.tuning.reporting.summary import SearchSummary, summarise


class _Result(NamedTuple):
    """A metric's answer, as `assets/answer.html.jinja` shows it."""

    sentence: str
    # By the label of an env or a game.
    sentences: dict[str, str]
    boards: list[Scoreboard]
    definition: str
    details: list[str]

    @classmethod
    def of(cls, findings: Findings, said: Collection[str]) -> "_Result":
        """Leaves out the details that the page has `said` elsewhere."""
        unsaid = [text for text in [*answer_warnings(findings), *findings.step_columns] if text not in said]
        sentences = dict(env_sentences(findings))
        defined = f"A run's {'score' if findings.metric is None else 'value'}: {definition(findings)}."
        return cls(study_sentence(findings), sentences, scoreboards(findings), defined, unsaid)

    @property
    def marks(self) -> list[Placing]:
        used = {row.mark for board in self.boards for row in board.rows}
        return [mark for mark in Placing if mark in used]

    @property
    def has_diverged_runs(self) -> bool:
        return any(dot.diverged for board in self.boards for row in board.rows for dot in row.dots)


class _Search(NamedTuple):
    """A search on the page."""

    summary: SearchSummary
    figures: list[Media]


def render_report(
    findings: Findings, folder: Path, previews: Path, videos: list[Video], load_runs: RunLoader = lambda env, agent: []
) -> str:
    """Renders `report.html`.

    :param folder: the experiment's results folder.
    :param previews: the folder with a PNG of each figure.
    :param load_runs: returns the single runs of an env and an agent.
    """
    embedded = EmbeddedFiles(folder)
    figures = catalogue(findings)
    files = embed_files(findings, figures, previews, embedded)
    probe_image = None
    if figures:
        probe_image = Path(os.path.relpath(previews / f"{figures[0].stem}.png", folder)).as_posix()
    said = [findings.partial, *findings.warnings]
    score = _Result.of(findings, said)
    return _TEMPLATE.render(
        findings=findings,
        score=score,
        has_charts=any(findings.curves.values()),
        metrics={name: _Result.of(findings.for_metric(name), said + score.details) for name in findings.metrics},
        methods=methods(findings).split("\n\n"),
        warnings=findings.warnings + [embedded.files.message(video.warning) for video in videos if video.warning],
        sections=_figures_by_section(findings, files.figures),
        searches=list(_searches(findings, files.figures)),
        settings=settings_tables(findings),
        tables=embed_tables(findings, embedded),
        files=files.groups,
        videos=embed_videos(folder, videos),
        dates=_dates(findings),
        index=as_plain(_index(findings, load_runs, embedded, probe_image)),
        embedded=embedded.by_id,
        style=asset("report.css"),
        script=script_with("tables.js"),
    )


def _index(findings: Findings, load_runs: RunLoader, embedded: EmbeddedFiles, probe_image: str | None) -> PageIndex:
    charts_by_env: dict[str, list[Chart]] = {}
    for chart in charts(findings):
        charts_by_env.setdefault(chart.env, []).append(chart)
    chart_ids = {env: embedded.add_json(own) for env, own in charts_by_env.items()}
    run_ids = embed_runs(findings, load_runs, embedded)
    envs = [PageEnv(env, findings.label(env), chart_ids.get(env), run_ids.get(env)) for env in findings.envs]
    # Runs that all diverged have curves, but no chart.
    has_curves = bool(charts_by_env) or findings.scores["steps"].notna().any()
    plotly = embedded.add_packed(_PLOTLY) if has_curves else None
    return PageIndex.of(findings, envs, plotly, probe_image)


def _is_of_a_search(figure: PlannedFigure) -> bool:
    """The arguments of such a figure are the search's env and agent."""
    return figure.kind.startswith("tuning-")


def _figures_by_section(findings: Findings, figures: dict[PlannedFigure, Media]) -> dict[str, list[Media]]:
    sections: dict[str, list[Media]] = {}
    for figure, media in figures.items():
        if not _is_of_a_search(figure):
            heading = "Across envs" if figure.section == ALL else findings.label(figure.section)
            sections.setdefault(heading, []).append(media)
    return sections


def _searches(findings: Findings, figures: dict[PlannedFigure, Media]) -> Iterator[_Search]:
    of_searches = [figure for figure in figures if _is_of_a_search(figure)]
    for search in findings.searches:
        own = [figures[figure] for figure in of_searches if figure.arguments == (search.env, search.agent)]
        yield _Search(summarise(findings, search), own)


def _dates(findings: Findings) -> dict[str, str]:
    """The rows of the provenance that give days."""
    days_by_title = {
        "Runs trained": findings.provenance.trained_on,
        "Imported runs logged": findings.provenance.imports_logged_on,
        "Report written": {datetime.now(UTC).date()},
    }
    return {title: _period(days) for title, days in days_by_title.items() if days}


def _period(days: set[date]) -> str:
    if len(days) == 1:
        return f"{min(days)} (UTC)"
    return f"{min(days)} to {max(days)} (UTC)"


# These take longer than the rest of a small report. As part of the import, a fork server has them ready before it.
_TEMPLATE, *_ = map(TEMPLATES.get_template, ("report.html.jinja", "answer.html.jinja", "parts.html.jinja"))
_PLOTLY = packed(plotly_source())

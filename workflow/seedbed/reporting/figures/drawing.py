"""Draws and saves all figures of an experiment."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from seedbed.files import copy_file
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.catalogue import PlannedFigure, catalogue
from seedbed.reporting.figures.style import save
from seedbed.stats.findings import Findings


@dataclass(frozen=True)
class _FigureWriter:
    findings: Findings
    plots: Path
    previews: Path

    def draw(self, planned: PlannedFigure) -> None:
        findings = self.findings if planned.metric is None else self.findings.for_metric(planned.metric)
        figure = Canvas(findings).draw(planned.drawer, *planned.arguments)
        formats = self.findings.analysis.formats
        save(figure, self.plots / planned.stem, formats)
        if "png" in formats:
            copy_file(self.plots / f"{planned.stem}.png", self.previews / f"{planned.stem}.png")
        else:
            save(figure, self.previews / planned.stem, ["png"])


# A worker gets the findings once, as it starts, and not with each figure.
_worker_writer: _FigureWriter


def _start_worker(writer: _FigureWriter) -> None:
    global _worker_writer
    _worker_writer = writer


def _draw_in_worker(planned: PlannedFigure) -> None:
    _worker_writer.draw(planned)


def draw_figures(findings: Findings, plots: Path, previews: Path, processes: int) -> None:
    """Draws and saves all figures of the catalogue.

    :param plots: the folder for the config's formats.
    :param previews: the folder for a PNG of each, which the report shows.
    :param processes: how many draw at once.
    """
    writer = _FigureWriter(findings, plots, previews)
    figures = catalogue(findings)
    if processes == 1:
        for planned in figures:
            writer.draw(planned)
        return
    with ProcessPoolExecutor(processes, initializer=_start_worker, initargs=(writer,)) as pool:
        # The pages of many panels come last in the catalogue, and should start first.
        list(pool.map(_draw_in_worker, reversed(figures)))

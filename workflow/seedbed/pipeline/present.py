"""The plot and report steps."""

import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from seedbed.analysis.findings import Findings
from seedbed.files import copy_file, read_json_or, write_file
from seedbed.pipeline.layout import Layout
from seedbed.reporting.catalogue import Entry, catalogue


@cache
def _findings(file: Path, _modified: int) -> Findings:
    return pickle.loads(file.read_bytes())


def load_findings(layout: Layout) -> Findings:
    return _findings(layout.findings, layout.findings.stat().st_mtime_ns)


def _draw(layout: Layout, entry: Entry) -> None:
    from seedbed.reporting.style import save

    findings = load_findings(layout)
    module, _, function = entry.drawer.partition(".")
    figure = getattr(import_module(f"seedbed.reporting.{module}"), function)(findings, *entry.arguments)
    stem, formats = layout.folder / "plots" / entry.stem, findings.analysis["formats"]
    save(figure, stem, formats)
    if "png" in formats:
        copy_file(Path(f"{stem}.png"), layout.previews / f"{entry.stem}.png")
    else:
        save(figure, layout.previews / entry.stem, ["png"])


def plot_step(layout: Layout, processes: int = 1) -> None:
    entries = catalogue(load_findings(layout))
    for folder in (layout.folder / "plots", layout.previews):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
    if processes == 1:
        for entry in entries:
            _draw(layout, entry)
        return
    with ProcessPoolExecutor(processes) as pool:
        # The pages of many panels come last in the catalogue, and should start first.
        list(pool.map(partial(_draw, layout), reversed(entries)))


def report_step(layout: Layout, with_videos: bool) -> None:
    from seedbed.reporting.html import render_report

    findings = load_findings(layout)
    videos = read_json_or(layout.videos_index, []) if with_videos else []
    write_file(
        layout.folder / "report.html",
        render_report(findings, layout.folder, catalogue(findings), layout.previews, videos),
    )

"""The plot and report steps."""

import pickle

from seedbed.analysis.findings import Findings
from seedbed.files import read_json_or, write_file
from seedbed.pipeline.layout import Layout
from seedbed.reporting.video import Video


def load_findings(layout: Layout) -> Findings:
    return pickle.loads(layout.findings.read_bytes())


def plot_step(layout: Layout, processes: int = 1) -> None:
    from seedbed.reporting.drawing import draw_figures

    draw_figures(load_findings(layout), layout.folder / "plots", layout.previews, processes)


def report_step(layout: Layout, with_videos: bool) -> None:
    from seedbed.reporting.html import render_report

    index = read_json_or(layout.videos_index, []) if with_videos else []
    videos = [Video(**entry) for entry in index]
    write_file(
        layout.folder / "report.html", render_report(load_findings(layout), layout.folder, layout.previews, videos)
    )

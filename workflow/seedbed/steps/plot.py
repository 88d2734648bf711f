"""The plot step."""

from seedbed.plan.jobs import Plot
from seedbed.reporting.drawing import draw_figures
from seedbed.results.findings import load_findings


def plot(job: Plot, processes: int = 1) -> None:
    """Draws every figure into `plots/`, with a PNG of each for the report."""
    layout = job.layout
    with job.stamping() as files:
        draw_figures(load_findings(layout, job.partial), layout.plots, layout.previews, processes)
        files += [*layout.plots.glob("*/*"), *layout.previews.glob("*/*")]

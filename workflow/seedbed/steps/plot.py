"""The plot step."""

from seedbed.plan.jobs import Plot
from seedbed.reporting.figures.drawing import draw_figures
from seedbed.results.findings import load_findings


def plot(job: Plot, processes: int = 1) -> None:
    """Draws every figure into `plots/`, with a PNG of each for the report."""
    job.layout.previews.mkdir(parents=True, exist_ok=True)  # Snakemake waits for it, even with no figure.
    with job.publishing() as staged:
        draw_figures(load_findings(job.layout, job.partial), staged.layout.plots, staged.layout.previews, processes)

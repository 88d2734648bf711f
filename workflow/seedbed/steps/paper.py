"""The steps that write a figure or a table of `paper/`."""

from seedbed.config.paper_errors import at_place
from seedbed.config.schema.paper import Paper
from seedbed.console import explain, warn
from seedbed.errors import UserError
from seedbed.files import write_file
from seedbed.plan.jobs import PaperFigureJob, PaperPartJob
from seedbed.reporting.paper.table import paper_table
from seedbed.results.findings import load_findings
from seedbed.results.layout import Layout
from seedbed.results.loading import Results
from seedbed.stats.findings import Findings


def paper_part(job: PaperPartJob) -> None:
    """Makes the figure or table. If it cannot, it leaves the reason for the report."""
    try:
        with job.publishing() as staged:
            _make(job, load_findings(job.layout, job.partial), staged.layout)
    except Exception as error:  # Matplotlib raises all kinds for what a user's function gave it.
        cause = explain(error) or f"it cannot be made. {type(error).__name__}: {error}"
        message = f"{job.source}: {at_place(job.place, cause)}"
        write_file(job.error_file, message)
        if not job.partial:
            raise UserError(message) from None
        warn(message)  # A partial report may well lack what a figure shows.


def _make(part: PaperPartJob, findings: Findings, out: Layout) -> None:
    paper = Paper.model_validate(part.paper)
    if isinstance(part, PaperFigureJob):
        from seedbed.reporting.paper.drawing import paper_figure, write_figure  # Tables need no Matplotlib.

        figure = paper_figure(Results(part.layout.folder), part.layout, findings, paper, paper.figures[part.name])
        write_figure(figure, out, part.name, part.formats)
    else:
        table = paper_table(findings, part.name, paper.tables[part.name], paper.page())
        if not table.fits:
            warn(f"{part.place}: even one column of numbers is wider than `width`. Raise it, or shorten the labels.")
        write_file(out.paper / f"{part.name}.tex", table.latex)

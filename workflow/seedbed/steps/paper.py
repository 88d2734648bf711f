"""The step that writes `paper/`."""

from seedbed.config.paper_errors import at_place
from seedbed.config.schema.paper import Paper
from seedbed.console import explain, warn
from seedbed.errors import UserError
from seedbed.files import write_file
from seedbed.plan.jobs import PaperFigureJob, PaperPartJob, PaperParts
from seedbed.reporting.paper.table import paper_table
from seedbed.results.findings import load_findings
from seedbed.results.layout import Layout
from seedbed.results.loading import Results
from seedbed.results.manifests import remove_written
from seedbed.results.paper_failures import write_failures
from seedbed.stats.findings import Findings


def paper_parts(job: PaperParts) -> None:
    """Makes the figures and tables that have changed, and removes those that have left the config.

    A part that fails stops no other, and leaves no file. The job then fails, and so is due again.
    """
    layout = job.layout
    parts: list[PaperPartJob] = [*job.figures, *job.tables]
    # The user's functions come last, since one may end the process.
    due = sorted((part for part in parts if not part.is_done()), key=_is_users)
    current = {part.manifest for part in parts} - {part.manifest for part in due}
    errors = {part.digest: f"{job.source}: {part.place}: the job ended before this was made." for part in due}
    with job.publishing() as whole:
        for manifest in set(layout.paper_manifests()) - current:
            remove_written(layout, manifest)
        write_failures(layout, errors)
        if due:
            findings = load_findings(layout, job.partial)
        for part in due:
            try:
                with part.publishing() as staged:
                    _make(part, findings, staged.layout)
                del errors[part.digest]
            except Exception as error:  # Matplotlib raises all kinds for what a user's function gave it.
                cause = explain(error) or f"it cannot be made. {type(error).__name__}: {error}"
                errors[part.digest] = f"{job.source}: {at_place(part.place, cause)}"
            write_failures(layout, errors)
        # A partial report may well lack what a figure shows.
        if errors and not job.partial:
            raise UserError("\n".join(errors.values()))
        whole.keep(path for part in parts for path in part.files())
    for text in errors.values():
        warn(text)


def _is_users(part: PaperPartJob) -> bool:
    return any(figure.is_users for figure in Paper.model_validate(part.paper).figures.values())


def _make(part: PaperPartJob, findings: Findings, out: Layout) -> None:
    paper = Paper.model_validate(part.paper)
    if isinstance(part, PaperFigureJob):
        from seedbed.results.figures import paper_figure, write_figure  # Tables need no Matplotlib.

        figure = paper_figure(Results(part.layout.folder), part.layout, findings, paper, paper.figures[part.name])
        write_figure(figure, out, part.name, part.formats)
    else:
        table = paper_table(findings, part.name, paper.tables[part.name], paper.page())
        if not table.fits:
            warn(f"{part.place}: even one column of numbers is wider than `width`. Raise it, or shorten the labels.")
        write_file(out.paper / f"{part.name}.tex", table.latex)

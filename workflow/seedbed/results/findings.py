"""The file in which the aggregate step leaves its findings for figures and the report."""

import pickle

from seedbed.errors import UserError
from seedbed.files import replacing
from seedbed.results.layout import WORK_VERSION, Layout
from seedbed.stats.findings import Findings

_HEADER = f"findings {WORK_VERSION}\n".encode()


def save_findings(layout: Layout, findings: Findings, partial: bool) -> None:
    """Keeps the findings in a work file, for the steps after `aggregate`.

    :param partial: whether they are those of a partial report, which has a file of its own.
    """
    with replacing(layout.findings(partial)) as file:
        file.write(_HEADER)
        pickle.dump(findings, file)


def load_findings(layout: Layout, partial: bool = False) -> Findings:
    """Reads what `save_findings` has kept. Raises UserError if this release has not written it."""
    path = layout.findings(partial)
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_HEADER)) == _HEADER:
                return pickle.load(file)
    raise UserError(
        f"{layout.folder} lacks the work files of this release. Run `seedbed report` beside its config, which trains "
        "nothing."
    )

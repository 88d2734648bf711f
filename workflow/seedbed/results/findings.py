"""The file in which the aggregate step leaves its findings for figures and the report."""

import pickle

from seedbed.errors import UserError
from seedbed.files import replacing
from seedbed.results.layout import WORK_VERSION, Layout
from seedbed.stats.findings import Findings

_HEADER = f"findings {WORK_VERSION}\n".encode()


def save_findings(layout: Layout, findings: Findings, partial: bool) -> None:
    with replacing(layout.findings(partial)) as file:
        file.write(_HEADER)
        pickle.dump(findings, file)


def load_findings(layout: Layout, partial: bool = False) -> Findings:
    path = layout.findings(partial)
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_HEADER)) == _HEADER:
                return pickle.load(file)
    raise UserError(
        f"{layout.folder} lacks the work files of this release. Run `seedbed report` beside its config, which trains "
        "nothing."
    )

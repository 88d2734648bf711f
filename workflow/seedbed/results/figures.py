from seedbed.analysis.findings import Findings
from seedbed.config.paper import Paper
from seedbed.errors import UserError
from seedbed.results.layout import Layout


def write_figure(layout: Layout, findings: Findings, paper: Paper, name: str) -> None:
    raise UserError("this figure cannot be drawn yet.")

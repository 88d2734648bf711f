"""A table of `paper.tables`."""

from seedbed.analysis.findings import Findings
from seedbed.analysis.selection import select
from seedbed.config.paper_tables import PaperTable
from seedbed.config.venues import Page
from seedbed.reporting import typeset


def table_text(findings: Findings, name: str, table: PaperTable, page: Page) -> str:
    """The text of `paper/NAME.tex`."""
    return typeset.latex(typeset.headline(select(findings, table.metric, table.envs, table.agents)))

"""The keys of a paper's table."""

from typing import Literal

from seedbed.config.paper_parts import PaperPart


class PaperTable(PaperPart):
    """An entry of `paper.tables`."""

    style: Literal["interval", "plus_minus"] = "interval"
    """How a mean's uncertainty is written."""

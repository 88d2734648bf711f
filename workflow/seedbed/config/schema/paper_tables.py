"""The keys of a paper's table."""

from typing import Literal

from seedbed.config.schema.common import Section, Text
from seedbed.config.schema.paper_parts import PaperPart


class Latex(Section):
    """A table's `caption` that is not plain text."""

    tex: Text
    """Passed to LaTeX as it is."""


class PaperTable(PaperPart):
    """An entry of `paper.tables`."""

    style: Literal["interval", "plus_minus"] = "interval"
    """`12.3 [10.1, 14.5]`, or `12.3 ± 2.2`."""
    spread: Literal["ci", "se", "sd"] = "ci"
    """What that shows: the 95% interval, a standard error or a standard deviation. Bold does not depend on it."""
    rows: Literal["envs", "agents"] | None = None
    """What the rows are. Default: what fits best."""
    bold: bool = True
    """Marks the best on each env, and those that cannot be told from it."""
    caption: Text | Latex | None = None
    """Goes before Seedbed's own caption. Plain text, or LaTeX as `{tex: 'Results of \\cref{sec:main}.'}`."""

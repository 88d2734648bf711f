"""The keys that a paper's figures and tables share."""

from typing import Annotated, Any, get_args

from pydantic import BeforeValidator

from seedbed.config.schema.common import Section, Text, Texts
from seedbed.config.venues import NamedWidth

_NARROWEST = 1.0
_WIDEST = 40.0


def _width(value: Any) -> Any:
    is_inches = type(value) in (int, float) and _NARROWEST <= value <= _WIDEST
    if not is_inches and value not in get_args(NamedWidth):
        raise ValueError(f"must be column, half, full, or inches from {_NARROWEST:g} to {_WIDEST:g}, not {value!r}")
    return value


Width = Annotated[NamedWidth | float, BeforeValidator(_width)]


class PaperPart(Section):
    """What a figure or a table shows."""

    metric: Text | None = None
    """One of `metrics`, or a test. Default: the score."""
    envs: Texts = []
    """The envs to show, in this order; globs and the names of sweeps are allowed. Default: all."""
    agents: Texts = []
    """The agents to show, likewise."""
    width: Width | None = None
    """`column`, `half`, `full` (also `text`) or inches. Default: a column where that is enough."""

"""The page that figures and tables must fit. A venue's widths and fonts come from tueplots."""

import inspect
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from seedbed.errors import suggest

NamedWidth = Literal["column", "half", "full", "text"]
# What two figures side by side leave between them, in inches.
_GUTTER = 0.15


@dataclass(frozen=True)
class Page:
    """Lengths are in inches, and type sizes in points. The defaults are those of most two-column papers."""

    column_width: float = 3.25
    text_width: float = 6.75
    # tueplots knows no heights. Few venues have less than this.
    text_height: float = 8.5
    # Of axis labels and titles.
    font_size: float = 8
    # Of ticks and legends.
    small_font_size: float = 7
    # In order of preference.
    fonts: list[str] = field(default_factory=list)
    is_serif: bool = True

    def inches(self, width: NamedWidth | float) -> float:
        if width == "column":
            return self.column_width
        if width == "half":
            return (self.text_width - _GUTTER) / 2
        if width in ("full", "text"):
            return self.text_width
        return float(width)


def _bundle_names() -> dict[str, str]:
    """The bundle of each venue that a config may name. A name without a year stands for the latest."""
    from tueplots import bundles  # It imports Matplotlib, which most configs do not need.

    dated = sorted(name for name in dir(bundles) if re.fullmatch(r"[a-z]+\d{4}", name))
    return {name[:-4]: name for name in dated} | {name: name for name in dated}


def known_venue(name: str) -> str:
    """The name as tueplots writes it, so that `NeurIPS 2024` is taken too."""
    plain = re.sub(r"[\s_-]", "", name.lower())
    known = _bundle_names()
    if plain not in known:
        raise ValueError(f"{name} is no known venue. {suggest(plain, [each for each in known if each.isalpha()])}")
    return plain


def page_of(venue: str) -> Page:
    from tueplots import bundles

    bundle = getattr(bundles, _bundle_names()[venue])
    parameters = inspect.signature(bundle).parameters
    without_tex: dict[str, Any] = {"usetex": False} if "usetex" in parameters else {}
    column = full = bundle(**without_tex)
    if "column" in parameters:
        column, full = bundle(column="half", **without_tex), bundle(column="full", **without_tex)
    return Page(
        column_width=column["figure.figsize"][0],
        text_width=full["figure.figsize"][0],
        font_size=column["font.size"],
        small_font_size=column["xtick.labelsize"],
        fonts=list(column.get("font.serif", [])),
        is_serif=column.get("font.family") != "sans-serif",
    )

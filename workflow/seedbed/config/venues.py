"""The page that figures and tables must fit. A venue's widths and fonts come from tueplots."""

import inspect
import re
from dataclasses import dataclass, field, replace
from string import digits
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
    # What tables and a `font_size` may shrink text to.
    smallest_font_size: float = 6
    # Whether a PDF has its letters as shapes, and so no fonts.
    outlines_text: bool = False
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


def _years_by_venue() -> dict[str, list[int]]:
    """The years of which tueplots has each venue's layout, in order."""
    from tueplots import bundles  # It imports Matplotlib, which most configs do not need.

    years: dict[str, list[int]] = {}
    for name in sorted(dir(bundles)):
        if found := re.fullmatch(r"([a-z]+)(\d{4})", name):
            years.setdefault(found[1], []).append(int(found[2]))
    return years


def known_venue(name: str) -> str:
    """The name in lower case with a year of four digits or none, so that `NeurIPS 2025` and `AAAI-26` are taken too."""
    plain = re.sub(r"[\s_'-]", "", name.lower())
    venue = re.sub(r"(20)?\d\d$", "", plain)
    known = _years_by_venue()
    if venue not in known:
        raise ValueError(f"{name} is no known venue. {suggest(venue.rstrip(digits), known)}")
    if venue == plain:
        return venue
    return f"{venue}20{plain[-2:]}"


def page_of(name: str) -> Page:
    """The page of a name that `known_venue` gave. A year without a layout of its own has the last one before it."""
    venue = name.rstrip(digits)
    years = _years_by_venue()[venue]
    wanted = int(name.removeprefix(venue) or years[-1])
    year = max((each for each in years if each <= wanted), default=years[0])
    page = _page_of_bundle(f"{venue}{year}")
    if venue == "aaai":
        # AAAI refuses smaller type, and both kinds of font that Matplotlib can embed: Type 3 and Identity-H.
        return replace(page, font_size=9, small_font_size=9, smallest_font_size=9, outlines_text=True)
    return page


def _page_of_bundle(name: str) -> Page:
    from tueplots import bundles

    bundle = getattr(bundles, name)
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

"""The config's `paper` section."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from seedbed.config.figure_kinds import KINDS, FigureKind
from seedbed.config.schema.analysis import BandKind
from seedbed.config.schema.common import Count, CountOrZero, Number, Section, Text, Texts, import_path
from seedbed.config.venues import NamedWidth, Page, known_venue, page_of
from seedbed.errors import suggest

_NARROWEST = 1.0
_WIDEST = 40.0


def _kind(name: str) -> str:
    if "." in name or ":" in name:
        return import_path(name)
    if name not in KINDS:
        raise ValueError(
            f"{name} is no kind of figure, and no import path such as my_plots.draw. {suggest(name, KINDS)}"
        )
    return name


def _distinct_ends(limits: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    if limits[0] is not None and limits[0] == limits[1]:
        raise ValueError("needs two different ends, as in [0, 500]")
    return limits


def _no_legend(value: Any) -> Any:
    return "none" if value is False else value


def _width(value: Any) -> Any:
    is_inches = type(value) in (int, float) and _NARROWEST <= value <= _WIDEST
    if not is_inches and value not in get_args(NamedWidth):
        raise ValueError(f"must be column, half, full, or inches from {_NARROWEST:g} to {_WIDEST:g}, not {value!r}")
    return value


Width = Annotated[NamedWidth | float, BeforeValidator(_width)]
Limits = Annotated[tuple[Number | None, Number | None], AfterValidator(_distinct_ends)]
AxisScale = Literal["linear", "log", "symlog"]
Inches = Annotated[Number, Field(ge=0.5, le=40)]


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


class PaperFigure(PaperPart):
    """An entry of `paper.figures`."""

    kind: Annotated[str, AfterValidator(_kind)] = "curves"
    """A [kind of figure](paper.md#kinds), or the import path of your own `draw(results, figure)`."""
    tag: Text | None = None
    """For `curves`: any tag that the runs logged. Default: the first that has curves, or the `metric`'s."""
    smooth: Count | None = None
    """For curves over training: in place of `analysis.smooth`."""
    band: BandKind | None = None
    """For curves: in place of `analysis.band`."""
    split: bool | None = None
    """Whether curves of over four agents get a panel each. Default: where that fits."""
    key: Text | None = None
    """For `sweep`: the swept key, where there are several. For `players`: an info key, in place of the return."""
    seed: CountOrZero | None = None
    """For `cross-play` and `mixtures`: the game's seed. Default: its first."""
    height: Inches | None = None
    """In inches, with the legend. Default: what the panels need."""
    columns: Count | None = None
    """Panels in a row. Default: the most even grid that fits."""
    legend: Annotated[Literal["below", "above", "right", "inside", "none"], BeforeValidator(_no_legend)] = "below"
    """The legend's place."""
    xlim: Limits | None = None
    """The x axis's ends, in every panel. A null end is left to the data."""
    ylim: Limits | None = None
    """The y axis's ends, likewise."""
    xscale: AxisScale | None = None
    """`linear`, `log` or `symlog`."""
    yscale: AxisScale | None = None
    """`linear`, `log` or `symlog`."""
    xlabel: str | None = None
    """In place of the x axis's label. An empty text leaves it out."""
    ylabel: str | None = None
    """In place of the y axis's label, likewise."""
    title: str | None = None
    """A title over the figure. Panels keep their names."""

    @property
    def is_custom(self) -> bool:
        """Whether a function of the user's draws it."""
        return self.kind not in KINDS

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        for key in dict.fromkeys(key for kind in FigureKind for key in kind.own_keys):
            kinds = [kind for kind in FigureKind if key in kind.own_keys]
            if getattr(self, key) is not None and self.kind not in kinds:
                raise ValueError(f"`{key}` is for the kinds {', '.join(kinds)}, not for {self.kind}. Remove it")
        if self.tag and self.metric:
            raise ValueError("takes `tag` or `metric`, not both")
        if self.is_custom and (self.envs or self.agents or self.columns):
            raise ValueError(f"{self.kind} chooses its own panels and data. Remove `envs`, `agents` and `columns`")
        for axis, scale, limits in (("x", self.xscale, self.xlim), ("y", self.yscale, self.ylim)):
            if scale == "log" and any(end is not None and end <= 0 for end in limits or ()):
                raise ValueError(f"a log axis cannot reach 0. Give `{axis}lim` positive ends, or use symlog")
        return self


class Latex(Section):
    """A table's `caption` that is not plain text."""

    tex: Text
    """Passed to LaTeX as it is."""


class PaperTable(PaperPart):
    """An entry of `paper.tables`."""

    style: Literal["interval", "plus_minus"] = "interval"
    """`interval` gives 12.3 [10.1, 14.5], and `plus_minus` 12.3 ± 2.2."""
    spread: Literal["ci", "se", "sd"] = "ci"
    """The 95% interval (`ci`), standard error (`se`) or standard deviation (`sd`). Bold does not depend on it."""
    rows: Literal["envs", "agents"] | None = None
    """`envs` or `agents`. Default: what fits best."""
    bold: bool = True
    """Marks the best on each env, and those that cannot be told from it."""
    caption: Text | Latex | None = None
    """Goes before Seedbed's own caption. Plain text, or LaTeX as `{tex: 'Results of \\cref{sec:main}.'}`."""


class Paper(Section):
    """Figures and tables at the size at which they are printed. No key here trains anything."""

    venue: Annotated[Text, AfterValidator(known_venue)] | None = None
    """Such as `neurips`, `icml2026`, `iclr` or `aaai`. Default: two columns of 3.25 inches, and 8-point type."""
    font: Text | None = None
    """An installed font's name, or `serif` or `sans-serif`, in place of the venue's."""
    font_size: Annotated[Number, Field(ge=4, le=48)] | None = None
    """Points, of axis labels and titles. Ticks and legends are one point smaller, if the venue allows it."""
    column_width: Inches | None = None
    """Inches, for a venue that is not known."""
    text_width: Inches | None = None
    """Inches across all columns, likewise."""
    figures: dict[Text, PaperFigure] = {}
    """By the name of the file; see PaperFigure."""
    tables: dict[Text, PaperTable] = {}
    """By the name of the file; see PaperTable."""

    @field_validator("figures", "tables", mode="before")
    @classmethod
    def _bare_names_have_defaults(cls, entries: Any) -> Any:
        if not isinstance(entries, dict):
            return entries
        return {name: {} if entry is None else entry for name, entry in entries.items()}

    @field_validator("figures", "tables")
    @classmethod
    def _names_suit_latex(cls, entries: dict[str, Any]) -> dict[str, Any]:
        for name in entries:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name):
                raise ValueError(f"{name!r} names a file for LaTeX, so use only letters, digits, - and _")
        if len({name.lower() for name in entries}) < len(entries):
            raise ValueError("has names that differ only in case, and would share a file on some systems. Rename one")
        return entries

    def page(self) -> Page:
        page = page_of(self.venue) if self.venue else Page()
        if self.column_width:
            page = replace(page, column_width=self.column_width)
        if self.text_width:
            page = replace(page, text_width=self.text_width)
        page = replace(page, column_width=min(page.column_width, page.text_width))
        if self.font_size:
            smaller = max(self.font_size - 1, min(self.font_size, page.smallest_font_size))
            page = replace(page, font_size=self.font_size, small_font_size=smaller)
        return page

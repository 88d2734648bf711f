"""What a figure is drawn on: its panels, its legend, and the text around them. Sizes are in inches.

Matplotlib's constrained layout places all of it. The canvas says how large the figure is, and where text breaks.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import AutoLocator, FixedLocator

from seedbed.reporting.figures import style
from seedbed.reporting.figures.bands import BAND_ALPHA
from seedbed.reporting.figures.interval_captions import SPREADS
from seedbed.reporting.figures.maths import show_tex
from seedbed.reporting.figures.palette import LineStyle, line_styles
from seedbed.reporting.figures.printed_labels import with_printed_labels
from seedbed.reporting.figures.style import GREY, Settings, StyledFigure
from seedbed.reporting.figures.wrapping import text_width, with_note, wrapped
from seedbed.stats.findings import Findings

_NARROWEST = 6.0
_MOST_ROWS = 6
_MOST_COLUMNS = 8
_POINTS = 72
_LINE_SPACING = 1.15
# In ems: a row's label or a legend's, the numbers on a y axis, its label, and the least that is left to any text.
_WIDEST_LABEL = 24
_NUMBERS_WIDTH = 2.5
_AXIS_LABEL_WIDTH = 2
_LEAST_EMS = 4
# Left free beside a text that spans the figure.
_TEXT_MARGIN = 0.2


class Canvas:
    """One figure of `plots/`. It grows to fit what it shows, and carries its own title, counts and caption."""

    # Of markers, against their sizes in `plots/`.
    scale = 1.0
    # Whether many agents' curves get a panel each.
    splits_many_agents = True
    # Whether they keep their bands where they share a panel.
    shades_many_agents = False
    shows_counts = True

    def __init__(self, findings: Findings) -> None:
        self.findings = with_printed_labels(findings)
        self.settings = self._settings()
        self.line_styles = self._line_styles()
        self._legend: list[tuple[Artist, str]] = []
        self._grid: list[Axes] = []
        self._columns = 1
        # Groups of panels that have the same axes.
        self._shared: list[list[Axes]] = []
        self._panel_size = (1.0, 1.0)

    def _settings(self) -> Settings:
        fonts = {} if style.has_users_font() else {"font.family": style.default_fonts()}
        return style.DEFAULTS | fonts | style.users_settings() | style.PLAIN_TEXT

    def _line_styles(self) -> dict[str, LineStyle]:
        return line_styles(self.findings)

    def draw(self, drawer: Callable[..., object], *arguments: object) -> StyledFigure:
        """The figure that `drawer(canvas, *arguments)` draws."""
        with matplotlib.rc_context(self.settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Glyph .* missing")  # Saving says so.
            self.figure = StyledFigure(self.settings, layout="constrained")
            FigureCanvasAgg(self.figure)
            drawer(self, *arguments)
        return self.figure

    @property
    def small(self) -> float:
        """The size of the ticks' type, in points."""
        return _points("xtick.labelsize")

    def rows_height(self, labels: Sequence[str]) -> float:
        """The height of a panel that has a row for each of these labels."""
        most_lines = max((label.count("\n") + 1 for label in labels), default=1)
        return (len(labels) * (0.8 + _LINE_SPACING * most_lines) + 6) * self.small / _POINTS

    # What drawers call.

    def panels(self, count: int, most_columns: int, width: float, height: float, is_text: bool = False) -> list[Axes]:
        """An even grid of panels of about this size. With `is_text`, the height is what their text needs."""
        return self._add_panels(count, *self._grid_shape(count, most_columns, width, height, is_text))

    def has_room_for_panels(self, count: int, most_columns: int, width: float, height: float) -> bool:
        """Whether `panels` would give panels that can be read."""
        return True

    def has_room_for_matrix(self, rows: int, columns: int) -> bool:
        """Whether `matrix` would give panels that can be read."""
        return rows <= _MOST_ROWS and columns <= _MOST_COLUMNS

    def matrix(self, rows: int, columns: int) -> list[list[Axes]]:
        """Exactly so many rows of small panels. Those of a row have the same axes."""
        grid = self._add_panels(rows * columns, columns, self._small_panel(columns))
        self._shared = [grid[first : first + columns] for first in range(0, len(grid), columns)]
        return self._shared

    def _small_panel(self, columns: int) -> tuple[float, float]:
        return 1.7, 1.6

    def _add_panels(self, count: int, columns: int, size: tuple[float, float]) -> list[Axes]:
        width, height = size
        rows = math.ceil(count / columns)
        self._columns, self._panel_size = columns, size
        self.figure.set_size_inches(columns * width, rows * height)
        # Matplotlib lets a legend and a text on one side of a figure overlap, but not if the legend is a subfigure's.
        self._body: Figure | SubFigure = self.figure
        if self._has_text_beside_legend():
            self._body = self.figure.add_subfigure(self.figure.add_gridspec()[0])
        places = self._body.add_gridspec(rows, columns)
        self._grid = [self._body.add_subplot(places[index]) for index in range(count)]
        return self._grid

    def _has_text_beside_legend(self) -> bool:
        return True

    def one_panel(self, width: float, height: float, is_text: bool = False) -> Axes:
        return self.panels(1, 1, width, height, is_text)[0]

    def _grid_shape(
        self, count: int, most_columns: int, width: float, height: float, is_text: bool
    ) -> tuple[int, tuple[float, float]]:
        columns = balanced_columns(count, most_columns)
        return columns, (max(width, _NARROWEST / columns), height)

    def share_axes(self) -> None:
        """Gives all panels the same axes, with tick labels on the outer ones only."""
        self._shared = [self._grid]

    @property
    def first_column(self) -> list[Axes]:
        return self._grid[:: self._columns]

    def record_count(self, subject: str, count: str) -> None:
        """Says how many runs stand behind something, for a caption outside the figure."""

    def with_count(self, name: str, count: str, width: float | None = None) -> str:
        """A label that is wrapped at `width` ems, with the number of its runs if the figure shows counts."""
        width = width or self._label_width()
        return with_note(name, count, width) if self.shows_counts else wrapped(name, width)

    def _label_width(self) -> float:
        """Of a row's label or a legend's, in ems."""
        return _WIDEST_LABEL

    @property
    def title_width(self) -> float:
        """Of a panel's title, in ems."""
        return ems_in(self._panel_size[0] - 0.3, "axes.titlesize")

    def counted(self, name: str, count: str, width: float | None = None) -> str:
        """Like `with_count`, and records the count."""
        self.record_count(name, count)
        return self.with_count(name, count, width)

    def legend(self, handles: Sequence[Artist], labels: Sequence[str]) -> None:
        self._legend = list(zip(handles, labels, strict=True))

    def legend_of_agents(self, counts: Mapping[str, str]) -> None:
        handles = []
        for line_style in map(self.line_styles.__getitem__, counts):
            handles.append(Line2D([], [], color=line_style.colour, linestyle=line_style.dash, marker=line_style.marker))
        self.legend(handles, [self.with_count(self.findings.label(agent), count) for agent, count in counts.items()])

    def add_band_to_legend(self, kind: str | None) -> None:
        """Readers take a band for a confidence interval, so the legend names any other."""
        if kind in SPREADS:
            self._legend.append((Patch(facecolor=GREY, alpha=BAND_ALPHA, linewidth=0), SPREADS[kind]))

    def finish(self, title: str, *caption: str) -> None:
        """Adds the title and the caption, so that the figure cannot mislead once it has left the report.

        :param caption: its sentences. Empty ones are left out.
        """
        if self.findings.partial:
            title = f"PARTIAL: {title}"
        self._tidy_panels()
        footnote = self._across(" ".join(filter(None, [*caption, self.findings.partial])), "xtick.labelsize")
        around: list[Artist] = [self._add_title(title), self.figure.supxlabel(footnote, size=self.small, color=GREY)]
        if self._legend:
            around.append(self._add_wide_legend("outside lower center"))
        self._grow(self._height_of(around))

    # Laying out.

    def _across(self, text: str, size: str) -> str:
        return wrapped(text, ems_in(self.figure.get_figwidth() - _TEXT_MARGIN, size))

    def _add_title(self, title: str) -> Artist:
        return self.figure.suptitle(self._across(title, "figure.titlesize"))

    def _grow(self, inches: float) -> None:
        self.figure.set_figheight(self.figure.get_figheight() + inches)

    def _tidy_panels(self) -> None:
        """Says once what all panels would say, and fits text and ticks to the panels' size."""
        width, height = self._panel_size
        grid, columns = self._grid, self._columns
        if len({axes.get_xlabel() for axes in grid}) == 1:
            for axes in grid[:-columns]:
                axes.set_xlabel("")
        if len(grid) > 1 and len({axes.get_ylabel() for axes in grid}) == 1 and (name := grid[0].get_ylabel()):
            for axes in grid:
                axes.set_ylabel("")
            if len(grid) > columns:
                self.figure.supylabel(wrapped(name, ems_in(self.figure.get_figheight())))
            else:
                grid[0].set_ylabel(name)
        inner = width - sum(map(_tick_label_width, grid[:columns])) / columns * self.small / _POINTS
        text_room = inner if self._shared else inner - _AXIS_LABEL_WIDTH * self.small / _POINTS
        for axes in grid:
            axes.title.set_text(wrapped(axes.get_title(), ems_in(text_room, "axes.titlesize")))
            axes.set_xlabel(wrapped(axes.get_xlabel(), ems_in(text_room)))
            axes.set_ylabel(wrapped(axes.get_ylabel(), ems_in(0.9 * height)))
            for axis, length, spacing in ((axes.xaxis, inner, 4.2), (axes.yaxis, height, 3.3)):
                if isinstance(locator := axis.get_major_locator(), AutoLocator):
                    locator.set_params(nbins=min(6, max(2, int(length * _POINTS / (spacing * self.small)))))
            # An empty label needs no search for its place.
            for axis in (axes.xaxis, axes.yaxis):
                if not axis.get_label_text():
                    axis.set_label_coords(0.5, 0.5)
        for group in self._shared:
            self._share_axes(group)
        for first in range(0, len(grid), columns):
            further_lines = max(axes.get_title().count("\n") for axes in grid[first : first + columns])
            self._grow(further_lines * _LINE_SPACING * _points("axes.titlesize") / _POINTS)

    def _share_axes(self, grid: list[Axes]) -> None:
        """Matplotlib's own sharing works out limits and ticks anew for each panel, which takes half as long again."""
        first = grid[0]
        for name in "xy":
            ends = [end for axes in grid for end in getattr(axes, f"get_{name}lim")()]
            low, high = min(ends), max(ends)
            found = getattr(first, f"{name}axis").get_major_locator().tick_values(low, high)
            ticks = [tick for tick in found if low <= tick <= high]
            for axes in grid:
                axes.set(**{f"{name}lim": (low, high)})
                getattr(axes, f"{name}axis").set_major_locator(FixedLocator(ticks))
        for index, axes in enumerate(grid):
            axes.tick_params(labelbottom=index >= len(grid) - self._columns, labelleft=index % self._columns == 0)

    def _add_legend(self, owner: Figure | SubFigure | Axes, columns: int = 1, **options: Any) -> Legend:
        """Its entries run along the rows, where Matplotlib would fill each column first."""
        entries = [entry for column in range(columns) for entry in self._legend[column::columns]]
        handles, labels = zip(*entries, strict=True)
        return owner.legend(handles, labels, ncols=columns, **options)

    def _add_wide_legend(self, location: str) -> Legend:
        """A legend of as few rows as the figure's width allows."""
        count, width = len(self._legend), self.figure.get_figwidth()
        handle_width = matplotlib.rcParams["legend.handlelength"]
        in_one_row = sum(handle_width + text_width(label) for _, label in self._legend)
        rows = min(count, math.ceil(in_one_row / ems_in(width, "legend.fontsize")) or 1)
        while True:
            columns = math.ceil(count / rows)
            legend = self._add_legend(self._body, columns, loc=location)
            self._settle_text()
            if columns == 1 or legend.get_window_extent().width <= self.figure.bbox.width:
                return legend
            legend.remove()
            rows = math.ceil(count / (columns - 1))

    def _settle_text(self) -> None:
        """Gives all text its final form, so that it can be measured."""
        show_tex(self.figure, self.findings)
        legends = self._body.legends if self._grid else []
        texts = [*self.figure.texts, *(text for legend in legends for text in legend.get_texts())]
        for axes in self._grid:
            texts += [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts]
            if not self._shared and isinstance(axes.yaxis.get_major_locator(), FixedLocator):
                texts += axes.get_yticklabels()
        for text in texts:
            text.set_linespacing(_LINE_SPACING)

    def _height_of(self, artists: list[Artist]) -> float:
        """What these titles, legends and footnotes take of the figure's height."""
        self._settle_text()
        padding = 2 * matplotlib.rcParams["figure.constrained_layout.h_pad"]
        return sum(artist.get_window_extent().height / self.figure.dpi + padding for artist in artists)


def ems_in(inches: float, size: str = "font.size") -> float:
    """Converts inches to ems.

    :param size: the key of `rcParams` that holds the font size.
    """
    return max(_LEAST_EMS, inches * _POINTS / _points(size))


def balanced_columns(count: int, most: int) -> int:
    """The fullest of the grids with the fewest rows, or a full one with one row more, such as 3 by 3."""
    rows = math.ceil(count / most)
    if count % rows and count % (rows + 1) == 0 and count >= (rows + 1) ** 2:
        rows += 1
    return math.ceil(count / rows)


def _tick_label_width(axes: Axes) -> float:
    """Of the y axis's, in ems. Its numbers are not known before the layout is."""
    if isinstance(axes.yaxis.get_major_locator(), AutoLocator):
        return _NUMBERS_WIDTH
    return max((text_width(label.get_text()) for label in axes.get_yticklabels()), default=0)


def _points(key: str) -> float:
    return FontProperties(size=cast(Settings, matplotlib.rcParams)[key]).get_size_in_points()

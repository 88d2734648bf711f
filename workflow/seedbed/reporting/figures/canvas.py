"""What a figure is drawn on: its panels, its legend, and the text around them. Sizes are in inches."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import AutoLocator, FixedLocator

from seedbed.errors import UserError
from seedbed.reporting.figures import style
from seedbed.reporting.figures.axes import with_note, wrapped
from seedbed.reporting.figures.bands import BAND_ALPHA
from seedbed.reporting.figures.interval_captions import SPREADS
from seedbed.reporting.figures.maths import show_tex
from seedbed.reporting.figures.palette import LineStyle, looks
from seedbed.reporting.figures.printed_labels import with_printed_labels
from seedbed.reporting.figures.style import GREY, Settings, StyledFigure
from seedbed.stats.findings import Findings

_NARROWEST = 6.0
_MOST_ROWS = 6
_MOST_COLUMNS = 8
_POINTS = 72
_LINE_SPACING = 1.15
# Between the panels and a title, a legend or a footnote.
GAP = 0.05


class Canvas:
    """One figure of `plots/`. It grows to fit what it shows, and carries its own title, counts and caption."""

    # Of a letter on average, as a share of the type's size.
    letter_width = 0.56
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
        self.looks = self._looks()
        self._legend: list[tuple[Artist, str]] = []
        self._grid: list[Axes] = []
        self._columns = 1
        # Groups of panels that have the same axes.
        self._shared: list[list[Axes]] = []
        self._panel_size = (1.0, 1.0)

    def _settings(self) -> Settings:
        fonts = {} if style.has_users_font() else {"font.family": style.default_fonts()}
        return style.DEFAULTS | fonts | style.users_settings() | style.PLAIN_TEXT

    def _looks(self) -> dict[str, LineStyle]:
        return looks(self.findings)

    def draw(self, drawer: Callable[..., object], *arguments: Any) -> StyledFigure:
        """The figure that `drawer(canvas, *arguments)` draws."""
        with matplotlib.rc_context(self.settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Glyph .* missing")  # Saving says so.
            self.figure = StyledFigure(self.settings, layout="constrained")
            FigureCanvasAgg(self.figure)
            drawer(self, *arguments)
        return self.figure

    # Sizes of text.

    @property
    def small(self) -> float:
        """The size of the ticks' type, in points."""
        return _points("xtick.labelsize")

    def letters_in(self, inches: float, size: str = "font.size") -> int:
        """How many letters fit, at the size that a key of `rcParams` gives."""
        return max(6, int(inches * _POINTS / (self.letter_width * _points(size))))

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
        places = self.figure.add_gridspec(rows, columns)
        self._grid = [self.figure.add_subplot(places[index]) for index in range(count)]
        return self._grid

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

    def with_count(self, name: str, count: str, letters: int | None = None) -> str:
        """A wrapped label, with the number of its runs if the figure shows counts."""
        letters = letters or self._longest_label()
        return with_note(name, count, letters) if self.shows_counts else wrapped(name, letters)

    def _longest_label(self) -> int:
        """The letters in a line of a row's label or a legend's."""
        return 44

    @property
    def title_letters(self) -> int:
        """The letters in a line of a panel's title."""
        return self.letters_in(self._panel_size[0] - 0.3, "axes.titlesize")

    def panel_title(self, name: str, count: str) -> str:
        return self.counted(name, count, self.title_letters)

    def counted(self, name: str, count: str, letters: int | None = None) -> str:
        self.record_count(name, count)
        return self.with_count(name, count, letters)

    def legend(self, handles: Sequence[Artist], labels: Sequence[str]) -> None:
        self._legend = list(zip(handles, labels, strict=True))

    def legend_of_agents(self, counts: Mapping[str, str]) -> None:
        handles = []
        for look in map(self.looks.__getitem__, counts):
            handles.append(Line2D([], [], color=look.colour, linestyle=look.dash, marker=look.marker))
        self.legend(handles, [self.with_count(self.findings.label(agent), count) for agent, count in counts.items()])

    def add_band_to_legend(self, kind: str | None) -> None:
        """Readers take a band for a confidence interval, so the legend names any other."""
        if kind in SPREADS:
            self._legend.append((Patch(facecolor=GREY, alpha=BAND_ALPHA, linewidth=0), SPREADS[kind]))

    def finish(self, title: str, caption: str) -> None:
        """Adds the title and the caption, so that the figure cannot mislead once it has left the report."""
        if self.findings.partial:
            title = f"PARTIAL: {title}"
            caption = f"{caption} {self.findings.partial}"
        self._tidy_panels()
        footnote = wrapped(caption, self.letters_in(self.figure.get_figwidth(), "xtick.labelsize"))
        below: list[Artist] = [self.figure.supxlabel(footnote, y=0, fontsize=self.small, color=GREY)]
        if self._legend:
            below.insert(0, self._legend_in_columns())
        self._stack([self._title(title)], below)

    # Laying out.

    def _title(self, title: str) -> Artist:
        letters = self.letters_in(self.figure.get_figwidth(), "figure.titlesize")
        return self.figure.suptitle(wrapped(title, letters), y=1, va="bottom")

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
                self.figure.supylabel(wrapped(name, self.letters_in(self.figure.get_figheight())))
            else:
                grid[0].set_ylabel(name)
        letters_beside = sum(map(_letters_beside, grid[:columns])) / columns
        inner = width - letters_beside * self.letter_width * self.small / _POINTS
        for axes in grid:
            axes.title.set_text(wrapped(axes.get_title(), self.letters_in(inner, "axes.titlesize")))
            axes.set_xlabel(wrapped(axes.get_xlabel(), self.letters_in(inner)))
            axes.set_ylabel(wrapped(axes.get_ylabel(), self.letters_in(0.9 * height)))
            for axis, length, spacing in ((axes.xaxis, inner, 4.2), (axes.yaxis, height, 3.3)):
                if isinstance(locator := axis.get_major_locator(), AutoLocator):
                    locator.set_params(nbins=min(6, max(2, int(length * _POINTS / (spacing * self.small)))))
            # An empty label needs no search for its place.
            for axis in (axes.xaxis, axes.yaxis):
                if not axis.get_label_text():
                    axis.set_label_coords(0.5, 0.5)
        for group in self._shared:
            self._share_axes(group)
        further_lines = sum(
            max(axes.get_title().count("\n") for axes in grid[first : first + columns])
            for first in range(0, len(grid), columns)
        )
        further_height = further_lines * _LINE_SPACING * _points("axes.titlesize") / _POINTS
        self.figure.set_figheight(self.figure.get_figheight() + further_height)

    def _share_axes(self, grid: list[Axes]) -> None:
        """Matplotlib's own sharing works out limits and ticks anew for each panel, at twice the time."""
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

    def _add_legend(self, columns: int, owner: Any = None, **place: Any) -> Legend:
        """Its entries run along the rows, where Matplotlib would fill each column first."""
        entries = [entry for column in range(columns) for entry in self._legend[column::columns]]
        handles, labels = zip(*entries, strict=True)
        legend = (owner or self.figure).legend(handles, labels, ncols=columns, **place)
        self._settle_text()
        return legend

    def _legend_in_columns(self) -> Legend:
        """A legend of as few rows as the figure's width allows."""
        count, width = len(self._legend), self.figure.get_figwidth()
        letters = sum(max(map(len, label.split("\n"))) + 4 for _, label in self._legend)
        rows = math.ceil(0.8 * letters / self.letters_in(width, "legend.fontsize"))
        while True:
            columns = math.ceil(count / rows)
            legend = self._add_legend(columns, loc="lower center")
            if columns == 1 or self._size_of(legend)[0] <= width:
                return legend
            legend.remove()
            rows = math.ceil(count / (columns - 1))

    def _settle_text(self) -> None:
        """Gives all text its final form, so that it can be measured."""
        show_tex(self.figure, self.findings)
        texts = [*self.figure.texts, *(text for legend in self.figure.legends for text in legend.get_texts())]
        for axes in self._grid:
            texts += [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts]
            if not self._shared and isinstance(axes.yaxis.get_major_locator(), FixedLocator):
                texts += axes.get_yticklabels()
        for text in texts:
            text.set_linespacing(_LINE_SPACING)

    def _size_of(self, artist: Artist) -> tuple[float, float]:
        box = artist.get_window_extent()
        return box.width / self.figure.dpi, box.height / self.figure.dpi

    def _stack(self, above: list[Artist], below: list[Artist], height: float | None = None, right: float = 0) -> None:
        """Puts titles, legends and footnotes over and under the panels, each list from the top down.

        The figure grows by them, unless it has a `height`. `right` is kept free beside the panels.
        """
        self._settle_text()
        over, under = ([self._size_of(artist)[1] + GAP for artist in artists] for artists in (above, below))
        height = height or self.figure.get_figheight() + sum(over) + sum(under)
        if height <= sum(over) + sum(under):
            needed = sum(over) + sum(under)
            raise UserError(f"height: the legend and the title alone take {needed:.2f} inches. Raise it, or remove it.")
        self.figure.set_figheight(height)
        bottoms = [height - sum(over[: index + 1]) for index in range(len(above))]
        bottoms += [sum(under[index + 1 :]) + GAP / 2 for index in range(len(below))]
        for artist, bottom in zip([*above, *below], bottoms, strict=True):
            if isinstance(artist, Legend):
                artist.set_bbox_to_anchor((0.5, bottom / height))
            else:
                artist.set(y=bottom / height)
        room = (0, sum(under) / height, 1 - right / self.figure.get_figwidth(), 1 - (sum(over) + sum(under)) / height)
        self.figure.set_layout_engine("constrained", rect=room)


def balanced_columns(count: int, most: int) -> int:
    """The fullest of the grids with the fewest rows, or a full one with one row more, such as 3 by 3."""
    rows = math.ceil(count / most)
    if count % rows and count % (rows + 1) == 0 and count >= (rows + 1) ** 2:
        rows += 1
    return math.ceil(count / rows)


def _letters_beside(axes: Axes) -> int:
    """The length of the y axis's tick labels. Numbers take about four letters."""
    if isinstance(axes.yaxis.get_major_locator(), AutoLocator):
        return 4
    return max((len(line) for label in axes.get_yticklabels() for line in label.get_text().splitlines()), default=0)


def _points(key: str) -> float:
    return FontProperties(size=cast(Settings, matplotlib.rcParams)[key]).get_size_in_points()

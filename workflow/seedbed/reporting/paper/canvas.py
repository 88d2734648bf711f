"""A canvas of exactly the size at which a paper prints it. Its caption is a text of its own."""

import math

import numpy as np
from cycler import cycler
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, NullFormatter

from seedbed.config.paper_errors import no_scale, require_font
from seedbed.config.schema.paper import Paper, PaperFigure
from seedbed.errors import UserError
from seedbed.reporting.figures import style
from seedbed.reporting.figures.axes import short_number
from seedbed.reporting.figures.canvas import Canvas, balanced_columns, ems_in
from seedbed.reporting.figures.palette import COLOURS, DASHES, MARKERS, LineStyle, colour_places
from seedbed.reporting.figures.printed_labels import as_latex
from seedbed.reporting.figures.style import Settings
from seedbed.reporting.text.wording import counts_sentence
from seedbed.stats.findings import Findings

_PRINT: Settings = {
    "axes.linewidth": 0.5,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "grid.linewidth": 0.4,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.2,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.1,
    "figure.titlesize": "medium",
    "figure.constrained_layout.h_pad": 0.02,
    "figure.constrained_layout.w_pad": 0.02,
    "savefig.dpi": 300,
    **{f"{axis}tick.major.{key}": value for axis in "xy" for key, value in (("size", 2), ("width", 0.5), ("pad", 2))},
    **{f"{axis}tick.minor.{key}": value for axis in "xy" for key, value in (("size", 1), ("width", 0.4))},
}
# Venues refuse Type 3 fonts, and a tight box would change the width.
_FOR_SUBMISSION: Settings = {"pdf.fonttype": 42, "pdf.use14corefonts": False, "savefig.bbox": "standard"}
# Both come with Matplotlib. The first looks like Times, and the second has most other letters.
_SERIF = "STIXGeneral"
_SANS = "DejaVu Sans"
# A panel may be this share of its width in `plots/`.
_NARROWEST_SHARE = 0.45
_TALLEST_PANEL = 2.1
_LOWEST_IN_LINES = 10.5
_NARROWEST_IN_EMS = 8
# Agents get a panel each within this share of the page's height, or if `height` leaves this share of what they want.
_TALLEST_SHARE = 0.75
_MOST_SQUEEZED = 0.7


class PaperCanvas(Canvas):
    """Draws one entry of `paper.figures`."""

    scale = 0.7
    shows_counts = False

    def __init__(self, findings: Findings, paper: Paper, figure: PaperFigure) -> None:
        self._paper = paper
        self._page = paper.page()
        self._keys = figure
        self._counts: dict[str, str] = {}
        self.splits_many_agents = figure.split is not False
        self.shades_many_agents = figure.band is not None
        super().__init__(findings)

    def _settings(self) -> Settings:
        """The config's keys go before a `matplotlibrc`, which goes before our defaults and the venue's font."""
        paper, page = self._paper, self._page
        sizes: Settings = {"font.size": page.font_size, "axes.labelsize": "medium", "axes.titlesize": "medium"}
        sizes |= dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), page.small_font_size)
        fonts = _fonts("serif" if page.is_serif else "sans-serif", page.fonts)
        if style.has_users_font():
            fonts = {"font.family": ["sans-serif"]}
        settings = style.DEFAULTS | _PRINT | sizes | fonts | style.users_settings()
        if paper.venue or paper.font_size:
            settings |= sizes | {"figure.titlesize": "medium", "figure.labelsize": "medium"}
        if paper.font:
            settings |= _fonts(paper.font, page.fonts)
        return settings | style.PLAIN_TEXT | _FOR_SUBMISSION

    def _line_styles(self) -> dict[str, LineStyle]:
        """Lines differ without colour too: by dash, and by marker where two of the figure's agents share a dash."""
        coloured = super()._line_styles()
        places = self.findings.colour_places or colour_places(self.findings, {})
        dashes = {agent: DASHES[places[agent] % len(DASHES)] for agent in self.findings.agents}
        needs_markers = len(set(dashes.values())) < len(dashes)
        return {
            agent: LineStyle(
                coloured[agent].colour, dash, MARKERS[places[agent] % len(MARKERS)] if needs_markers else ""
            )
            for agent, dash in dashes.items()
        }

    def use_for_own_drawing(self) -> None:
        """A user's function writes its own labels, so these may hold maths as anywhere in Matplotlib."""
        colours = list(dict.fromkeys(line_style.colour for line_style in self.line_styles.values()))
        self.settings |= {"text.parse_math": True}
        if colours and "axes.prop_cycle" not in style.users_settings():
            self.settings["axes.prop_cycle"] = cycler(color=list(dict.fromkeys([*colours, *COLOURS])))

    def width(self, wanted: float = 0.0) -> float:
        """The figure's width. Unless the config gives it, that is a column if `wanted` inches fit there."""
        page = self._page
        return page.inches(self._keys.width or ("column" if wanted <= page.column_width else "full"))

    def _grid_shape(
        self, count: int, most_columns: int, width: float, height: float, is_text: bool
    ) -> tuple[int, tuple[float, float]]:
        narrowest = _NARROWEST_SHARE * width
        wanted = balanced_columns(count, self._keys.columns or most_columns) * narrowest
        total = self.width(0 if count == 1 and not is_text else wanted)
        columns = min(count, self._keys.columns or balanced_columns(count, max(1, int(total / narrowest))))
        if not is_text:
            height = self._panel_height(total / columns)
        return columns, (total / columns, height)

    def has_room_for_panels(self, count: int, most_columns: int, width: float, height: float) -> bool:
        columns, (_, height) = self._grid_shape(count, most_columns, width, height, is_text=False)
        return bool(self._keys.columns) or self._fits_in_height(math.ceil(count / columns) * height)

    def has_room_for_matrix(self, rows: int, columns: int) -> bool:
        width, height = self._small_panel(columns)
        if self._keys.columns not in (None, columns):
            return False
        is_wide_enough = width >= _NARROWEST_IN_EMS * self._page.small_font_size / 72
        return (is_wide_enough or bool(self._keys.split)) and self._fits_in_height(rows * height)

    def _fits_in_height(self, wanted: float) -> bool:
        if self._keys.split:
            return True
        if self._keys.height:
            return _MOST_SQUEEZED * wanted <= self._keys.height
        return wanted <= _TALLEST_SHARE * self._page.text_height

    def _small_panel(self, columns: int) -> tuple[float, float]:
        width = self.width(math.inf) / columns
        return width, self._panel_height(width)

    def _panel_height(self, width: float) -> float:
        lowest = _LOWEST_IN_LINES * self._page.font_size / 72
        return max(lowest, min(_TALLEST_PANEL, 0.55 * width + 0.35))

    def record_count(self, subject: str, count: str) -> None:
        self._counts[subject] = count

    def _label_width(self) -> float:
        width = self.figure.get_figwidth() if self._grid else self.width()
        share = 0.25 if self._keys.legend == "right" else 0.4
        return min(super()._label_width(), ems_in(share * width, "legend.fontsize"))

    @property
    def _title(self) -> str:
        if self.findings.partial:
            return f"PARTIAL {self._keys.title or ''}".strip()
        return self._keys.title or ""

    def _has_text_beside_legend(self) -> bool:
        return bool(self._title) and self._keys.legend == "above"

    def finish(self, title: str, *caption: str) -> None:
        findings, keys = self.findings, self._keys
        sentences = [f"{title}." if title else "", *caption, counts_sentence(self._counts), *self._apply_axis_keys()]
        sentences.append(findings.partial)
        self.figure.caption = as_latex(" ".join(filter(None, sentences)), findings) + "\n"
        self.figure.outlines_text = self._page.outlines_text
        self._tidy_panels()
        stacked: list[Artist] = [self._add_title(self._title)] if self._title else []
        if self._legend and keys.legend == "above":
            stacked.append(self._add_wide_legend("outside upper center"))
        elif self._legend and keys.legend == "below":
            stacked.append(self._add_wide_legend("outside lower center"))
        elif self._legend and keys.legend == "right":
            legend = self._add_legend(self._body, loc="outside right center")
            self.figure.set_figheight(max(self.figure.get_figheight(), self._height_of([legend])))
        elif self._legend and keys.legend == "inside":
            self._add_legend(self._grid[0], loc="best", borderaxespad=0.4).set_in_layout(False)
        needed = self._height_of(stacked)
        if keys.height and keys.height <= needed:
            raise UserError(f"height: the legend and the title alone take {needed:.2f} inches. Raise it, or remove it.")
        self.figure.set_figheight(keys.height or self.figure.get_figheight() + needed)

    def _apply_axis_keys(self) -> list[str]:
        """Sets what the config says of the axes, and returns sentences on the data that this hides."""
        keys = self._keys
        sentences = []
        for axes in self._grid or self.figure.axes:
            for index, name in enumerate("xy"):
                limits, scale, label = (getattr(keys, name + key) for key in ("lim", "scale", "label"))
                values = _drawn_values(axes, index)
                if label is not None:
                    axes.set(**{f"{name}label": label})
                if scale:
                    _set_scale(axes, name, scale, values)
                if scale == "log" and (values <= 0).any():
                    sentences.append(f"Values of 0 or less have no place on the logarithmic {name} axis.")
                    values = values[values > 0]
                if limits:
                    axes.set(**{f"{name}lim": limits})
                    low, high = sorted((axes.get_xlim(), axes.get_ylim())[index])
                    if ((values < low) | (values > high)).any():
                        sentences.append(f"Some values lie beyond the ends of the {name} axis.")
        return list(dict.fromkeys(sentences))


def _fonts(font: str, venues_fonts: list[str]) -> Settings:
    # A PDF embeds other outlines than TrueType's wrongly.
    installed = {entry.name for entry in font_manager.fontManager.ttflist if entry.fname.lower().endswith(".ttf")}
    if font == "serif":
        first = next((name for name in venues_fonts if name in installed), _SERIF)
        return {"font.family": [first, _SANS], "mathtext.fontset": "stix"}
    if font == "sans-serif":
        return {"font.family": [_SANS], "mathtext.fontset": "dejavusans"}
    require_font(font)
    return {"font.family": [font, _SANS]}


def _drawn_values(axes: Axes, index: int) -> np.ndarray:
    """The x or y of the points of the panel's lines. A line across the whole panel has only one of the two."""
    lines = [line for line in axes.lines if line.get_transform().contains_branch_separately(axes.transData)[index]]
    values = np.concatenate([[], *(np.asarray(line.get_xydata())[:, index] for line in lines)])
    return values[np.isfinite(values)]


def _set_scale(axes: Axes, name: str, scale: str, values: np.ndarray) -> None:
    axis = axes.xaxis if name == "x" else axes.yaxis
    if isinstance(axis.get_major_locator(), FixedLocator):
        raise no_scale(name)
    positive = values[values > 0]
    if scale == "log" and not len(positive):
        raise UserError(f"{name}scale: a log axis cannot show values of 0 or less. Use symlog.")
    axes.set(**{f"{name}scale": scale})
    if scale == "linear":
        return
    # Matplotlib writes powers of ten as maths.
    axis.set_major_formatter(FuncFormatter(short_number))
    axis.set_minor_formatter(NullFormatter())
    if scale == "log":
        margin = max(1.05, (positive.max() / positive.min()) ** 0.05)
        axes.set(**{f"{name}lim": (positive.min() / margin, positive.max() * margin)})
        if math.log10(positive.max() / positive.min()) < 2:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))

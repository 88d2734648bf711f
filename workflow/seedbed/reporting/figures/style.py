"""Matplotlib's settings for our figures, and saving them. The settings never reach a user's own figures."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from fontTools import subset
from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.patheffects import AbstractPathEffect, Normal
from matplotlib.text import Text

from seedbed.files import replacing

# Keys of `matplotlib.rcParams`, with their values.
Settings = dict[Any, Any]

GREY = "#555555"
DEFAULTS: Settings = {
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # Saves the search for a place that is clear of other text.
    "figure.titlesize": "large",
    "figure.labelsize": "medium",
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
    "legend.fontsize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "legend.borderpad": 0.2,
    "legend.borderaxespad": 0,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "seedbed",
    "savefig.dpi": 150,
    "text.hinting": "no_hinting",  # So that text is as wide in each format as the layout has measured it.
}
# No `matplotlibrc` may change these, since labels are text.
PLAIN_TEXT: Settings = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}
_OPTIONS_BY_FORMAT: dict[str, dict[str, Any]] = {
    # Without a date, the same results give the same file.
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    # Plots come out as small as at the default level, in less time.
    "png": {"pil_kwargs": {"compress_level": 3}},
}
_DEFAULT_FONT = "DejaVu Sans"
_COMMON_LETTERS = [*range(0x20, 0x100), *range(0x391, 0x3CA), *map(ord, "−≤≥–")]


@cache
def users_settings() -> Settings:
    """What the user's `matplotlibrc` sets."""
    found = matplotlib.rc_params_from_file(matplotlib.matplotlib_fname(), use_default_template=False)
    return {key: found[key] for key in found if key != "backend"}


def has_users_font() -> bool:
    return not users_settings().keys().isdisjoint({"font.family", "font.sans-serif"})


@cache
def default_fonts() -> list[str]:
    """Matplotlib's font, after a copy of its common letters.

    Each PDF embeds a subset of its fonts. Making that from the whole font takes longer than drawing most figures.
    """
    name = f"{_DEFAULT_FONT} Common"
    file = Path(matplotlib.get_cachedir(), f"seedbed-{matplotlib.__version__}-common-letters.ttf")
    if not file.exists():
        options = subset.Options(layout_features=[], legacy_kern=True, glyph_names=True, notdef_outline=True)
        options.drop_tables += ["FFTM", "GSUB", "GPOS", "GDEF", "MATH"]
        with subset.load_font(font_manager.findfont(_DEFAULT_FONT), options, dontLoadGlyphNames=False) as font:
            subsetter = subset.Subsetter(options)
            subsetter.populate(unicodes=_COMMON_LETTERS)
            subsetter.subset(font)
            # A PDF that needs both fonts tells them apart by this name.
            font["name"].names = [record for record in font["name"].names if record.nameID != 6]
            font["name"].setName(name.replace(" ", ""), 6, 3, 1, 0x409)
            font["name"].setName(name.replace(" ", ""), 6, 1, 0, 0)
            with replacing(file) as output:
                font.save(output)
    font_manager.fontManager.ttflist.append(font_manager.FontEntry(str(file), name=name, size="scalable"))
    return [name, _DEFAULT_FONT]


class StyledFigure(Figure):
    """A figure that keeps the settings which it was made under, since Matplotlib reads some only as it saves."""

    def __init__(self, settings: Settings, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.settings = settings
        # As LaTeX, for a figure that has none inside it.
        self.caption = ""
        # Whether a PDF has its letters as shapes, and so no fonts.
        self.outlines_text = False

    def draw(self, renderer: RendererBase) -> None:
        with matplotlib.rc_context(self.settings), ExitStack() as undo:
            if self.outlines_text and self.canvas.get_default_filetype() == "pdf":
                undo.enter_context(self._text_as_outlines())
            super().draw(renderer)

    @contextmanager
    def _text_as_outlines(self) -> Iterator[None]:
        """Matplotlib draws any text with a path effect as shapes. Ticks made meanwhile copy the first one's effect."""
        plain: list[AbstractPathEffect] = [Normal()]
        for text in self.findobj(Text):
            text.set_path_effects(text.get_path_effects() or plain)
        try:
            yield
        finally:
            for text in self.findobj(Text):
                if text.get_path_effects() == plain:
                    text.set_path_effects([])

    def savefig(self, fname: Any, **keywords: Any) -> None:
        with matplotlib.rc_context(self.settings):
            super().savefig(fname, **keywords)

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=200)
        return picture.getvalue()


def save(figure: StyledFigure, stem: Path, formats: Sequence[str]) -> bool:
    """Saves the figure in each format, at `stem` with that format's suffix. Says whether its fonts had every letter."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(record=True) as caught, matplotlib.rc_context(figure.settings):
        warnings.simplefilter("always", UserWarning)
        # One layout serves every format.
        if layout := figure.get_layout_engine():
            layout.execute(figure)
            figure.set_layout_engine(None)
        for suffix in formats:
            figure.savefig(f"{stem}.{suffix}", **_OPTIONS_BY_FORMAT.get(suffix, {}))
    others = [each for each in caught if "missing from font" not in str(each.message)]
    for each in others:
        warnings.warn(each.message, stacklevel=1)
    return len(others) == len(caught)

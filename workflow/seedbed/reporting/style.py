"""What all figures share: panels, labels, captions, text that stays text, and saving. Sizes are in inches."""

import math
import textwrap
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from seedbed.analysis.findings import Findings
from seedbed.analysis.notes import is_gaffkes_for_ties, lacks_bounds
from seedbed.reporting.palette import look_of

matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "svg.fonttype": "none",
        "savefig.dpi": 150,
    }
)
GREY = "#555555"
# More agents than this cannot be told apart in one panel.
MOST_IN_ONE_PANEL = 8
_LINE_HEIGHT = 0.14
_CHARACTER_WIDTH = 0.068
_CAPTION_CHARACTERS_PER_INCH = 17


def wrapped(text: str, width: int = 34) -> str:
    """The text in lines of at most `width` characters."""
    lines = textwrap.wrap(text, width, break_on_hyphens=len(text) > width)
    return "\n".join(lines) or text


def with_note(name: str, note: str, width: int = 34) -> str:
    """A wrapped name, and a note in brackets that stays on one line."""
    text = wrapped(name, width)
    last_line = text.split("\n")[-1]
    if len(f"{last_line} ({note})") <= width:
        return f"{text} ({note})"
    return f"{text}\n({note})"


def _line_count(text: str) -> int:
    return text.count("\n") + 1


def label_rows(axes: Axes, labels: list[str], visible: bool = True) -> None:
    """Gives the axes a row for each label, from the top down. A panel beside another needs no `visible` text."""
    texts = labels if visible else ["" for _ in labels]
    axes.set_yticks(range(len(labels)), texts)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def rows_height(labels: Sequence[str]) -> float:
    """The height that rows with these labels need."""
    most_lines = max(map(_line_count, labels), default=1)
    return len(labels) * (_LINE_HEIGHT + _LINE_HEIGHT * most_lines)


def offsets(count: int, reach: float) -> np.ndarray:
    """Even offsets strictly between -reach and reach, which keep equal values from hiding each other."""
    return np.linspace(-reach, reach, count + 2)[1:-1]


def panels(
    count: int, most_columns: int, width: float, height: float, share: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of `count` panels, each of the given size. With `share`, all have the same limits."""
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(columns * width, 6.0), rows * height + 0.7), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share).flat)
    for spare in grid[count:]:
        spare.remove()
    used = grid[:count]
    # The lowest panel of a column may have lost the one below it, which had the tick labels.
    for axes in used[-columns:]:
        axes.tick_params(labelbottom=True)
    return figure, used


def one_panel(width: float, height: float) -> tuple[Figure, Axes]:
    """A figure with a single panel of the given size."""
    figure, [axes] = panels(1, 1, width, height)
    return figure, axes


def _short_number(value: float, _position: int) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def short_ticks(axes: Axes) -> None:
    """Writes the x ticks as 20k or 1.5M."""
    axes.xaxis.set_major_formatter(FuncFormatter(_short_number))


def add_legend(figure: Figure, findings: Findings, notes: dict[str, str]) -> None:
    """Adds a legend of agents, each with its note. The figure grows, so that long names take nothing from the axes."""
    labels = [with_note(findings.label(agent), note) for agent, note in notes.items()]
    looks = [look_of(findings, agent) for agent in notes]
    handles = [Line2D([], [], linewidth=2, color=look.colour, linestyle=look.dash) for look in looks]
    longest_line = max(len(line) for label in labels for line in label.splitlines())
    width = figure.get_figwidth() + 0.6 + _CHARACTER_WIDTH * longest_line
    legend_height = sum(0.075 + _LINE_HEIGHT * _line_count(label) for label in labels) + 1.3
    figure.set_size_inches(width, max(figure.get_figheight(), legend_height))
    figure.legend(handles, labels, loc="outside right center")


def finish(figure: Figure, findings: Findings, title: str, caption: str) -> Figure:
    """Adds the title and the caption, so that the figure cannot mislead once it has left the report."""
    if findings.partial:
        title = f"PARTIAL: {title}"
        caption = f"{caption} {findings.partial}"
    characters = int(figure.get_figwidth() * _CAPTION_CHARACTERS_PER_INCH)
    figure.suptitle(wrapped(title, characters * 2 // 3), fontsize=11)
    figure.supxlabel(wrapped(caption, characters), fontsize=7.5, color=GREY)
    return figure


def interval_name(findings: Findings, notes: Collection[str] | None = None, of_a_mean: bool = True) -> str:
    """What a caption calls the experiment's kind of interval. `notes` are the summary's, where it shows those rows."""
    usual = "Student's t interval" if of_a_mean else "interval (t × stratified bootstrap error)"
    if findings.analysis.interval == "bounded":
        if notes is None or any(map(lacks_bounds, notes)):
            return f"95% Gaffke's interval, or without both bounds the {usual}"
        return "95% Gaffke's interval"
    if findings.analysis.interval == "percentile":
        usual = "percentile bootstrap interval (too narrow with few seeds)"
    if notes is not None and any(map(is_gaffkes_for_ties, notes)):
        return f"95% {usual}, or Gaffke's where all runs tie"
    return f"95% {usual}"


def save(figure: Figure, stem: Path, formats: Sequence[str]) -> None:
    """Saves the figure in each format, at `stem` with that format's suffix."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        # One layout serves every format.
        if layout := figure.get_layout_engine():
            layout.execute(figure)
            figure.set_layout_engine(None)
        for suffix in formats:
            figure.savefig(f"{stem}.{suffix}")

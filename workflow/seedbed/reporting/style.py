"""What all figures share: colours, text that stays text, and saving."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from seedbed.analysis.findings import Findings
from seedbed.reporting.palette import agent_style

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


def colour(findings: Findings, agent: str) -> str:
    return agent_style(findings.agents.index(agent))[0]


def wrapped(text: str, width: int = 34) -> str:
    return "\n".join(textwrap.wrap(text, width, break_on_hyphens=len(text) > width)) or text


def with_note(name: str, note: str, width: int = 34) -> str:
    """A wrapped name, and a note in brackets that stays on one line."""
    text = wrapped(name, width)
    fits = len(text.rpartition("\n")[2]) + len(note) + 3 <= width
    return f"{text} ({note})" if fits else f"{text}\n({note})"


def label_rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def row_height(labels: Sequence[str]) -> float:
    """Inches that a list of row labels needs."""
    return len(labels) * (0.14 + 0.14 * max((label.count("\n") + 1 for label in labels), default=1))


def panels(
    count: int, most_columns: int, width: float, height: float, share: bool = False
) -> tuple[Figure, list[Axes]]:
    columns = min(count, most_columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(columns * width, 6.0), rows * height + 0.7), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share).flat)
    for spare in axes[count:]:
        spare.remove()
    for each in axes[max(count - columns, 0) : count]:
        each.tick_params(labelbottom=True)
    return figure, axes[:count]


def short_ticks(axes: Axes) -> None:
    def short(value: float, _position: int) -> str:
        size, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= pair[0]), (1, ""))
        return f"{value / size:g}{suffix}"

    axes.xaxis.set_major_formatter(FuncFormatter(short))


def finish(figure: Figure, findings: Findings, title: str, caption: str) -> Figure:
    """Each figure says what it shows, so that it cannot mislead once it has left the report."""
    width = int(figure.get_figwidth() * 17)
    figure.suptitle(wrapped(f"PARTIAL: {title}" if findings.partial else title, width * 2 // 3), fontsize=11)
    figure.supxlabel(wrapped(f"{caption} {findings.partial}".strip(), width), fontsize=7.5, color=GREY)
    return figure


def interval_name(findings: Findings, of_a_mean: bool = True) -> str:
    if findings.analysis["interval"] == "percentile":
        return "95% percentile bootstrap interval (too narrow with few seeds)"
    return "95% Student's t interval" if of_a_mean else "95% interval (t × stratified bootstrap error)"


def save(figure: Figure, stem: Path, formats: Sequence[str]) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        # One layout serves every format.
        if layout := figure.get_layout_engine():
            layout.execute(figure)
            figure.set_layout_engine(None)
        for suffix in formats:
            figure.savefig(f"{stem}.{suffix}")

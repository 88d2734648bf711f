"""Small jobs on one panel: wrapped text, rows and ticks."""

import re
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter


def wrapped(text: str, width: int = 34) -> str:
    """The text with each of its lines broken into lines of at most `width` characters."""
    text = re.sub(rf"[^\s-]{{{width + 1},}}", lambda word: _broken_at_signs(word[0], width), text)
    broken = [textwrap.fill(line, width, break_on_hyphens=len(line) > width) for line in text.split("\n")]
    return "\n".join(broken)


def _broken_at_signs(word: str, width: int) -> str:
    """Breaks a name such as `learning_rate=0.001` after a sign, and not between two letters."""
    end = max(word.rfind(sign, 1, width) for sign in "=_/") + 1
    if len(word) <= width or end == 0:
        return word
    return f"{word[:end]}\n{_broken_at_signs(word[end:], width)}"


def with_note(name: str, note: str, width: int = 34) -> str:
    """A wrapped name, and a note in brackets that stays on one line."""
    text = wrapped(name, width)
    last_line = text.split("\n")[-1]
    if len(f"{last_line} ({note})") <= width:
        return f"{text} ({note})"
    return f"{text}\n({note})"


def label_rows(axes: Axes, labels: list[str], visible: bool = True) -> None:
    """Gives the axes a row for each label, from the top down. A panel beside another needs no `visible` text."""
    if visible:
        axes.set_yticks(range(len(labels)), labels)
    else:
        axes.set_yticks([])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def offsets(count: int, reach: float) -> np.ndarray:
    """Even offsets strictly between -reach and reach, which keep equal values from hiding each other."""
    return np.linspace(-reach, reach, count + 2)[1:-1]


def short_number(value: float, _position: int | None = None) -> str:
    """Such as 20k or 1.5M."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}".replace("-", "−")
    return f"{value:g}".replace("-", "−")


def short_ticks(axes: Axes) -> None:
    """Writes the x ticks as 20k or 1.5M."""
    axes.xaxis.set_major_formatter(FuncFormatter(short_number))

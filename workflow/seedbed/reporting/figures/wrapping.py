"""Breaks text into lines, by its width in the present font. Widths are in ems, so they hold at any size of type.

Matplotlib's own `wrap=True` knows no other edge than the figure's, and breaks at spaces only, even within maths.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from seedbed.reporting.figures.printed_labels import with_letters_for_tex

# Where a line may break, the best places first: after a space or a hyphen (not that of 1e-05 or Ant-v5), after a sign
# in a name such as `learning_rate=0.001`, and anywhere.
_BREAKS = (r"(?<= )|(?<=\w-)(?!v?\d)", r"(?<=[-=_/])", r"(?<=.)")


def text_width(text: str) -> float:
    """Of its longest line."""
    font = FontProperties(size=1)
    return max(_line_width(line, font) for line in text.split("\n"))


def wrapped(text: str, width: float = 19) -> str:
    """Breaks a text's lines so that they fit.

    :param width: in ems.
    """
    font = FontProperties(size=1)
    lines = []
    for paragraph in text.split("\n"):
        line, used = "", 0.0
        for piece in _pieces(paragraph, width, font):
            if line.strip() and used + _line_width(piece.rstrip(), font) > width:
                lines.append(line.rstrip())
                line, used = "", 0.0
            line += piece
            used += _line_width(piece, font)
        lines.append(line)
    return "\n".join(lines)


def with_note(name: str, note: str, width: float) -> str:
    """A wrapped name, and a note in brackets that stays on one line."""
    text = wrapped(name, width)
    last_line = text.split("\n")[-1]
    if text_width(f"{last_line} ({note})") <= width:
        return f"{text} ({note})"
    return f"{text}\n({note})"


def _pieces(text: str, width: float, font: FontProperties, level: int = 0) -> Iterator[str]:
    """The text, split until each piece fits on a line."""
    if level == len(_BREAKS) or _line_width(text.rstrip(), font) <= width:
        yield text
        return
    for piece in re.split(_BREAKS[level], text):
        yield from _pieces(piece, width, font, level + 1)


@lru_cache(maxsize=4096)
def _line_width(line: str, font: FontProperties) -> float:
    # Only ink is measured, so a bar at each end makes spaces count.
    width, _, _ = text_to_path.get_text_width_height_descent(f"|{with_letters_for_tex(line)}|", font, ismath=False)
    bars, _, _ = text_to_path.get_text_width_height_descent("||", font, ismath=False)
    return width - bars

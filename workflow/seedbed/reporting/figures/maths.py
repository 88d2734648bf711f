"""Draws the labels that are given as TeX."""

from matplotlib.figure import Figure
from matplotlib.text import Text

from seedbed.reporting.figures.printed_labels import with_tex
from seedbed.stats.findings import Findings


def show_tex(figure: Figure, findings: Findings) -> None:
    """Has Matplotlib draw the figure's TeX labels as maths. All other text stays text."""
    if not findings.analysis.tex_labels:
        return
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            texts = [label.get_text() for label in axis.get_ticklabels()]
            if any(with_tex(text, findings) != text for text in texts):
                axis.set_ticklabels([_as_maths(text, findings) for text in texts], parse_math=True)
    for text in figure.findobj(Text):
        if with_tex(text.get_text(), findings) != text.get_text():
            text.set(text=_as_maths(text.get_text(), findings), parse_math=True)


def _as_maths(text: str, findings: Findings) -> str:
    return with_tex(text.replace("$", r"\$"), findings)

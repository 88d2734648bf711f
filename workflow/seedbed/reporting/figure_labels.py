"""What figures call agents: short names for those of a sweep, and maths where a label asks for it."""

import re
from dataclasses import replace

from matplotlib.figure import Figure
from matplotlib.text import Text

from seedbed.analysis.findings import Findings
from seedbed.analysis.study import SweepPoint

_SHORT_KEYS = {
    "learning_rate": "lr",
    "gamma": "γ",
    "gae_lambda": "λ",
    "tau": "τ",
    "batch_size": "batch",
    "buffer_size": "buffer",
    "clip_range": "clip",
    "net_arch": "net",
}
# Characters of Unicode's private use area. Labels are joined and wrapped as text, so until a figure is finished, a TeX
# label is one character that stands for it, and blanks up to about its width.
_BLANK = "\U000f0000"
_MOST_BLANKS = 12


def _stand_in(index: int) -> str:
    return chr(ord(_BLANK) + 1 + index)


def with_figure_labels(findings: Findings) -> Findings:
    """The findings with the labels that a figure is drawn with."""
    settings = findings.analysis
    labels = dict(settings.labels)
    for index, (name, tex) in enumerate(settings.tex_labels.items()):
        letters = len(re.sub(r"[${}^_]", "", re.sub(r"\\[A-Za-z]+", "x", tex)))
        labels[name] = _stand_in(index) + _BLANK * min(letters - 1, _MOST_BLANKS)
    for agent, point in findings.sweep_points.items():
        labels.setdefault(agent, f"{labels.get(point.entry, point.entry)} {_values(point)}")
    return replace(findings, analysis=replace(settings, labels=labels))


def _values(point: SweepPoint) -> str:
    last_parts = [key.rpartition(".")[2] for key in point.values]
    keys = [_SHORT_KEYS.get(key, key) for key in last_parts]
    if len(set(keys)) < len(keys):
        keys = list(point.values)
    return " ".join(f"{key}={value}" for key, value in zip(keys, point.values.values(), strict=True))


def with_tex(text: str, findings: Findings) -> str:
    """The text with each TeX label in place of what stood for it."""
    labels = {ord(_stand_in(index)): tex for index, tex in enumerate(findings.analysis.tex_labels.values())}
    return text.translate(labels | {ord(_BLANK): ""})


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

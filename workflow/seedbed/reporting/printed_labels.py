"""What figures and LaTeX tables call agents: short names for those of a sweep, and maths where a label asks for it."""

import re
from dataclasses import replace

from seedbed.analysis.findings import Findings
from seedbed.analysis.study import SweepPoint
from seedbed.reporting.latex import latex_text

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


def with_printed_labels(findings: Findings) -> Findings:
    """The findings with the labels that a figure or a LaTeX table shows."""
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


def as_latex(text: str, findings: Findings) -> str:
    """LaTeX that prints the text as it is, but for its TeX labels."""
    return with_tex(latex_text(text), findings)

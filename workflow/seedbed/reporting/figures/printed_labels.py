"""What figures and LaTeX tables call swept keys, and the maths in their labels."""

import re
from dataclasses import replace

from seedbed.reporting.text.latex import latex_text
from seedbed.stats.findings import Findings
from seedbed.stats.study import SweepPoint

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
    return replace(findings, analysis=replace(settings, labels=labels))


def key_name(findings: Findings, key: str) -> str:
    """A swept key's label, or else its last part, unless a sweep has another key that ends alike."""
    labels = findings.analysis.labels
    last_part = key.rpartition(".")[2]
    points = [*findings.sweep_points.values(), *(env.sweep for env in findings.envs.values() if env.sweep)]
    fellows = {other for point in points if key in point.values for other in point.values if other != key}
    if any(other.rpartition(".")[2] == last_part for other in fellows):
        return labels.get(key, key)
    return labels.get(key) or labels.get(last_part, last_part)


def other_settings(findings: Findings, point: SweepPoint, key: str) -> str:
    """The values of the point's other keys, such as "gamma=0.9, n_steps=64"."""
    return ", ".join(f"{key_name(findings, name)}={text}" for name, text in point.values.items() if name != key)


def with_letters_for_tex(text: str) -> str:
    """The text with a letter in place of each character that stands for TeX, to measure it."""
    return re.sub(f"[{_BLANK}-\U000ffffd]", "n", text)


def with_tex(text: str, findings: Findings) -> str:
    """The text with each TeX label in place of what stood for it."""
    labels = {ord(_stand_in(index)): tex for index, tex in enumerate(findings.analysis.tex_labels.values())}
    return text.translate(labels | {ord(_BLANK): ""})


def as_latex(text: str, findings: Findings) -> str:
    """LaTeX that prints the text as it is, but for its TeX labels."""
    return with_tex(latex_text(text), findings)

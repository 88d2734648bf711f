"""Text for LaTeX that stays text."""

import re

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}


def latex_text(text: str) -> str:
    """LaTeX that prints the text as it is."""
    escaped = "".join(_LATEX.get(character, character) for character in text)
    # TeX would join two hyphens into a dash.
    return re.sub(r"-(?=-)", "-{}", escaped)

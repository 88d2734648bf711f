"""Text for LaTeX that stays text."""

import re
import unicodedata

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
    "–": r"\textendash{}",
    "\n": " ",
}
# pdfLaTeX has no text form of these.
_MATHS = {"≤": "leq", "≥": "geq", "≈": "approx", "≠": "neq", "∞": "infty", "→": "to", "←": "gets", "√": "surd"}
_MATHS |= {"±": "pm", "†": "dagger", "‡": "ddagger"}
_MATHS |= {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"}
_MATHS |= {letter: unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΥΦΨΩ"}
_MATHS |= {"λ": "lambda", "Λ": "Lambda"}  # Unicode spells them otherwise.
_LATEX |= {character: f"$\\{name}$" for character, name in _MATHS.items()} | {"−": "$-$"}


def latex_text(text: str) -> str:
    """LaTeX that prints the text as it is."""
    escaped = "".join(_LATEX.get(character, character) for character in text)
    escaped = re.sub(r"(?<=\w)\\textquotesingle\{\}(?=\w)", "'", escaped)  # An apostrophe may be curly.
    # TeX would join two hyphens into a dash.
    return re.sub(r"-(?=-)", "-{}", escaped)

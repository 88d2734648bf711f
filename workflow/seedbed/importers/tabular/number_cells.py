"""Reads numbers as programs write them and as spreadsheets show them, with either decimal mark."""

import re
import unicodedata

_MISSING = {"", "none", "null", "na", "n/a", "#n/a", "-", "–", "—"}
_BOOLEANS = {"true": 1.0, "false": 0.0}
_NOT_FINITE = ("nan", "inf", "infinity")
# The spaces and apostrophes that group digits, and a space after a sign.
_GROUPING = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))|(?<=^[-+])\s|^'")
# 1,234 and 1.234 may each be a thousand or a fraction.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_POINT = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?")


class AmbiguousNumberError(Exception):
    """A number's value depends on the decimal mark, which is not known."""


def parse_number(text: str, decimal_mark: str | None) -> float | None:
    """The number in a cell, or None if the cell says that there is none. Raises ValueError for other text."""
    # Nearly every cell takes this quick way. `float` would also read 1_000, which is more likely a name.
    if decimal_mark == "." and "_" not in text:
        try:
            return float(text)
        except ValueError:
            pass

    text = _plain(text).lower()
    if text in _MISSING:
        return None
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if text.lstrip("+-") in _NOT_FINITE:
        return float(text)
    if decimal_mark is None and _AMBIGUOUS.fullmatch(text):
        raise AmbiguousNumberError(f"{text} may be a fraction or a thousand")
    if decimal_mark == ",":
        if _WITH_COMMA.fullmatch(text):
            return float(text.replace(".", "").replace(",", "."))
    elif _WITH_POINT.fullmatch(text):
        return float(text.replace(",", ""))
    raise ValueError(text)


def is_number_with_comma(cell: str) -> bool:
    return "," in cell and any(pattern.fullmatch(_plain(cell)) for pattern in (_WITH_POINT, _WITH_COMMA))


def find_decimal_mark(cells: list[str], delimiter: str) -> str | None:
    """The decimal mark with which more cells can be read, or None if the cells do not tell."""
    with_comma = [_plain(cell) for cell in cells if "," in cell]
    if not with_comma and delimiter != ";":
        return "."
    cells = with_comma + [_plain(cell) for cell in cells if "." in cell]
    for_point = sum(1 for cell in cells if _WITH_POINT.fullmatch(cell))
    for_comma = sum(1 for cell in cells if _WITH_COMMA.fullmatch(cell))
    if for_point > for_comma:
        return "."
    if for_comma > for_point:
        return ","
    if delimiter == "," and not any(_AMBIGUOUS.fullmatch(cell) for cell in with_comma):
        return "."
    return None


def _plain(text: str) -> str:
    return _GROUPING.sub("", unicodedata.normalize("NFKC", text).strip().replace("−", "-"))

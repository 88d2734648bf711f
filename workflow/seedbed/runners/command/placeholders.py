"""The placeholders in a command's words."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from seedbed.errors import suggest

PLACEHOLDERS = ("seed", "env", "steps", "dir", "port", "params", "params_file", "checkpoint")
PARAMS = "{params}"
# A name in double braces, or in single ones that are not Hydra's `${name}`. Other braces are plain text.
_BRACES = re.compile(r"\{(?P<escaped>\{[A-Za-z_][\w.-]*\})\}|(?<!\$)\{(?P<name>[A-Za-z_][\w.-]*)\}")


def placeholders_in(words: Iterable[Any]) -> set[str]:
    texts = [word for word in words if isinstance(word, str)]
    return {found["name"] for text in texts for found in _BRACES.finditer(text) if found["name"]}


def check_placeholders(words: list[Any], allowed: Collection[str]) -> None:
    """Raises ValueError with the fix."""
    for name in sorted(placeholders_in(words) - set(allowed)):
        hint = suggest(f"{{{name}}}", [f"{{{each}}}" for each in allowed])
        raise ValueError(f"has {{{name}}}, which is no placeholder here. {hint} For plain text, write {{{{{name}}}}}")
    if "params" in placeholders_in(word for word in words if word != PARAMS) or words.count(PARAMS) > 1:
        raise ValueError("{params} stands for several words, so it must stand once, and with no text joined to it")


def fill(word: str, values: Mapping[str, object]) -> str:
    """Fills in a word in one pass, so that no value is filled in again. A placeholder without a value stays."""
    return _BRACES.sub(lambda found: found["escaped"] or str(values.get(found["name"], found[0])), word)

"""Turns the names that users type into folder names."""

import hashlib
import re

_PLAIN = re.compile(r"[A-Za-z0-9_=-][A-Za-z0-9._=-]{0,99}")


def folder_name(name: str) -> str:
    """The name itself if it is safe in a path, and else a readable form that no other name has."""
    if _PLAIN.fullmatch(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9._=-]+", "_", name).strip("._")[:60] or "_"
    # No plain name holds a "+", so this cannot collide with one.
    return f"{readable}+{hashlib.sha256(name.encode()).hexdigest()[:8]}"

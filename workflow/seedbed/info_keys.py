"""How each key of an env's `info` is reduced over an episode."""

from collections.abc import Mapping
from fnmatch import fnmatchcase


def info_rule(rules: Mapping[str, str], key: str) -> str:
    """The key's reduction under an env's `info:` rules. An exact name beats a glob, and a longer glob a shorter."""
    if key in rules:
        return rules[key]
    globs = [glob for glob in rules if fnmatchcase(key, glob)]
    if globs:
        longest = max(globs, key=lambda glob: (len(glob), glob))
        return rules[longest]
    if key == "is_success":
        return "last"
    if key.endswith(("count", "amount")):
        return "mean"
    return "sum"

"""The error that users see as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input or a bad situation. The message names the file, the place and the fix."""


class TransientError(UserError):
    """A run has failed for a reason that lies outside its settings and code, and may not come again."""


class DamagedFileError(UserError):
    """A file that Seedbed wrote no longer holds what it should."""

    def __init__(self, path: object, cause: object) -> None:
        super().__init__(f"{path}: the file is damaged ({cause}). Delete it and run the command again.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]}?"
    return f"Choose from: {truncated_list(list(by_lower.values()), 30)}." if by_lower else ""


def truncated_list(items: Iterable[object], most: int = 6) -> str:
    """Joins items with commas.

    :param most: how many are named. The rest are counted.
    """
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest

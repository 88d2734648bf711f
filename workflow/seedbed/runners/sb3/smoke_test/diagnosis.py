"""Puts a check's failure into words, with the place in the config and the lines of the user's own code."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium as gym

from seedbed.errors import UserError
from seedbed.usercode.importing import GAMES_EXTRA, GAMES_MODULES
from seedbed.usercode.sources import is_library_file


@contextmanager
def failing_at(place: str) -> Iterator[None]:
    """Turns any error of the block into a UserError about that place in the config."""
    try:
        yield
    except Exception as error:
        raise UserError(f"{place}: {describe_failure(error)}") from None


def describe_failure(error: Exception, summary: str = "cannot be built") -> str:
    """Words a check's failure: with a traceback where the user's own code failed, else as the library's complaint."""
    if isinstance(error, UserError):
        return str(error)
    cause = f"{type(error).__name__}: {error}"
    frames = users_frames(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        place = f"{frames[-1].filename}, line {frames[-1].lineno}, " if frames else ""
        fix = GAMES_EXTRA if error.name in GAMES_MODULES else "Install the package that provides it."
        return f"{place}needs the module {error.name}, which is not installed. {fix}"
    if isinstance(error, gym.error.DependencyNotInstalled):
        return f"needs a package that is not installed. {error}"
    if not frames:
        return f"{summary}. {cause}"
    return f"your code failed.\nTraceback (most recent call last):\n{''.join(traceback.format_list(frames))}{cause}"


def users_frames(error: Exception) -> list[traceback.FrameSummary]:
    """The frames of a traceback that lie in the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if _is_users_code(os.path.realpath(frame.filename))]


def _is_users_code(path: str) -> bool:
    return os.path.isfile(path) and not is_library_file(path)

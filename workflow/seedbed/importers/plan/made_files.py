"""Tells which of the files that the user's rules name are read by `imports`."""

import os
from contextlib import suppress
from pathlib import Path

from seedbed.config.experiment import Experiment
from seedbed.errors import UserError
from seedbed.importers.discovery import run_files
from seedbed.importers.formats import format_by_name
from seedbed.importers.patterns import levels_below, match_paths


def source_patterns(experiment: Experiment) -> list[str]:
    patterns = [entry.path or entry.scores or entry.zoo for entry in experiment.config.imports]
    return [os.path.expanduser(pattern) for pattern in patterns if pattern]


def files_named_by(pattern: str) -> list[str]:
    """The path itself if it has no wildcard, what matches it now, and the logs in that."""
    files = [] if set("*{") & set(pattern) else [Path(pattern)]
    with suppress(UserError):  # Planning says what is wrong.
        for path, _ in match_paths(pattern):
            files += [path, *run_files(path)]
    return list(map(str, files))


def is_source(pattern: str, file: str, is_folder: bool) -> bool:
    """Whether the pattern names this file, a folder above it, or something within it. It need not exist."""
    path = Path(file)
    levels = levels_below(pattern, path)
    if levels is None:
        return False
    if is_folder or levels > 0:
        return True
    # A wildcard at the end also matches files that are no logs.
    return levels == 0 and (not pattern.endswith(("*", "}")) or not path.suffix or bool(format_by_name(path.name)))

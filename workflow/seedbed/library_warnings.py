"""Shows each of Python's warnings as one plain line: once for a command, and once in each job's log.

Python remembers what it has shown only within a process, and forgets it whenever a library changes a filter. So the
processes of a command share a folder, in which the first to show a warning leaves a marker.
"""

import hashlib
import logging
import os
import re
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seedbed.console import LOG_VARIABLE, notice, without_logs
from seedbed.variables import hide_variables

MARKERS_VARIABLE = "SEEDBED_SHOWN_WARNINGS"

_LINE = re.compile(r"Warning from [^:\n]+(:\d+)?: .*")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# Measurements and addresses, in which repeats of one warning differ.
_VARYING = re.compile(r"\b0x[0-9a-f]+|\d+\.\d+(e[-+]?\d+)?")
_PACKAGE = re.compile(r".*/(?:site|dist)-packages/(\w+)")
# A warning may have a new text at each step, such as a counter.
_MOST_TEXTS_OF_ONE_PLACE = 10
# Gym and Gymnasium print what these hold as they are imported, and do without them.
_NOTICE_PACKAGES = ("gym_notices", "farama_notifications")

_marked: set[str] = set()
_texts_by_place: defaultdict[tuple[str, int], set[str]] = defaultdict(set)


class _LastResort(logging.Handler):
    """Gets the log records for which no one has set up a handler, such as Matplotlib's on a missing font."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING and not record.exc_info:
            _on_warning(record.getMessage(), Warning, record.pathname, record.lineno)
        else:
            notice(self.format(record))


def install() -> None:
    """Takes over the showing of warnings in this process and its forks. Python's filters still choose among them."""
    warnings.showwarning = _on_warning
    logging.lastResort = _LastResort(logging.WARNING)
    for package in _NOTICE_PACKAGES:
        sys.modules.setdefault(package, None)  # type: ignore[arg-type]


def quiet_ale() -> None:
    """Turns off the banner that ALE prints for its first emulator in each process. Call it before making an env."""
    if ale_py := sys.modules.get("ale_py"):
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


@contextmanager
def shared_by_processes() -> Iterator[None]:
    """Has this process, and all that it starts within the block, show each warning once among them."""
    with tempfile.TemporaryDirectory(prefix="seedbed-warnings-", ignore_cleanup_errors=True) as folder:
        os.environ[MARKERS_VARIABLE] = folder
        try:
            yield
        finally:
            os.environ.pop(MARKERS_VARIABLE, None)


def lines_in(output: str) -> list[str]:
    """The warnings in what a process has printed."""
    return [found[0] for found in _LINE.finditer(output)]


def show_once(line: str) -> None:
    """Prints a library's warning, and adds it to the job's log, unless each has it already.

    :param line: one that `lines_in` has found.
    """
    message = _VARYING.sub("", line.partition(": ")[2])
    log = os.environ.get(LOG_VARIABLE)
    if log and _is_first_time(f"{log}\0{message}"):
        with suppress(OSError), open(log, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(f"{line}\n")
    if _is_first_time(message):
        with suppress(OSError):
            terminal = without_logs(sys.stderr)
            terminal.write(f"{line}\n")
            terminal.flush()


def warn_once(text: str) -> None:
    """Shows a warning of Seedbed's own that many jobs of a command would give."""
    show_once(f"Warning from seedbed: {text}")


def _on_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    texts = _texts_by_place[filename, lineno]
    if len(texts) < _MOST_TEXTS_OF_ONE_PLACE:
        text = " ".join(_COLOUR_CODE.sub("", hide_variables(str(message))).split()).removeprefix("WARN: ")
        texts.add(text)
        show_once(f"Warning from {_origin(filename, lineno)}: {text}")


def _origin(filename: str, lineno: int) -> str:
    """A library's name, or the place in any other file."""
    if package := _PACKAGE.match(filename):
        return package[1]
    return f"{Path(filename).name}:{lineno}"


def _is_first_time(key: str) -> bool:
    """Whether no process of the command has marked this key before."""
    if key in _marked:
        return False
    _marked.add(key)
    if folder := os.environ.get(MARKERS_VARIABLE):
        try:
            os.mkdir(Path(folder, hashlib.sha256(key.encode(errors="replace")).hexdigest()))
        except OSError as error:  # A job may outlive its command, and so the folder.
            return not isinstance(error, FileExistsError)
    return True

"""All that Seedbed says: `info`, `notice`, `warn` and `print_error`, and a copy of it in a job's log.

Only a command's own result is printed directly. This is not built on `logging`, since users' code runs in the same
processes, and one call of `logging.config.dictConfig` or `logging.disable` there would silence every warning.
"""

import errno
import gc
import io
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from seedbed.errors import UserError
from seedbed.variables import hide_variables

# Set for the jobs of a `snakemake` command that shows their progress and their warnings itself.
PROGRESS_VARIABLE = "SEEDBED_SHOWS_PROGRESS"
# Has the log that gets a copy of the output, for the processes that a job starts.
LOG_VARIABLE = "SEEDBED_LOG"


class _Tee:
    def __init__(self, terminal: TextIO, log: TextIO) -> None:
        self.terminal = terminal
        self.log = log

    def write(self, text: str) -> int:
        for stream in self._streams():
            # Neither a full disk nor a closed terminal may end a job by way of its messages.
            with suppress(OSError):
                stream.write(hide_variables(text))
                if "\n" in text:
                    stream.flush()
        return len(text)

    def flush(self) -> None:
        for stream in self._streams():
            with suppress(OSError):
                stream.flush()

    def write_to_logs(self, text: str) -> None:
        with suppress(OSError):
            self.log.write(hide_variables(text))
            self.log.flush()
        if isinstance(self.terminal, _Tee):
            self.terminal.write_to_logs(text)

    def _streams(self) -> list[TextIO]:
        # A user's logging handler may hold this object after the log has closed.
        return [self.terminal] if self.log.closed else [self.log, self.terminal]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.terminal, name)


def without_logs(stream: TextIO | _Tee) -> TextIO:
    """The stream as it was before `copying_output`."""
    while isinstance(stream, _Tee):
        stream = stream.terminal
    return stream


def info(text: str, *, log_only: bool = False) -> None:
    """Tells of progress or an outcome, on stdout.

    :param log_only: keeps the line off the terminal of a `snakemake` command, which shows the same in its own way.
    """
    _write(text, sys.stdout, log_only)


def notice(text: str, *, log_only: bool = False) -> None:
    """Tells of a wait, a failure or a choice that was made for the user, on stderr. See `info` for `log_only`."""
    _write(text, sys.stderr, log_only)


def warn(text: str, *, log_only: bool = False) -> None:
    """Tells of something that the user may have to fix, on stderr. See `info` for `log_only`."""
    _write(f"Warning: {text}", sys.stderr, log_only)


def aligned(rows: Sequence[Sequence[str]], text_columns: int) -> list[str]:
    """The lines of a table. Its first `text_columns` are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'<' if index < text_columns else '>'}{width}" for index, width in enumerate(widths)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]


def _write(text: str, stream: TextIO | _Tee, log_only: bool) -> None:
    if log_only and PROGRESS_VARIABLE in os.environ and isinstance(stream, _Tee):
        stream.write_to_logs(f"{text}\n")
        return
    encoding = stream.encoding or "utf-8"
    # Neither a closed pipe nor a locale may end a command by way of its messages.
    with suppress(OSError):
        # In one piece, so that another job's line cannot come between it and its end.
        stream.write(f"{text}\n".encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()


def explain(error: BaseException) -> str | None:
    """The message for an error that needs no traceback, and None for any other."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full ({error.strerror}). Finished work and the last good checkpoint are kept. "
            "Free some space, then run the same command."
        )
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
        return f"{error.filename}: {error.strerror}. Check that path and your right to write there."
    return None


def print_error(error: Exception) -> None:
    """Prints an error in words if it can, and else its traceback."""
    message = explain(error)
    if message:
        notice(f"Error: {message}")
    else:
        notice("".join(traceback.format_exception(error)).rstrip())


@contextmanager
def copying_output(log: Path) -> Iterator[None]:
    """Appends all that the block prints to `log` too."""
    log.parent.mkdir(parents=True, exist_ok=True)
    file = log.open("a", encoding="utf-8")
    stdout, stderr = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = _Tee(stdout, file), _Tee(stderr, file)
    outer_log = os.environ.get(LOG_VARIABLE, "")
    os.environ[LOG_VARIABLE] = str(log.absolute())
    try:
        yield
    finally:
        os.environ[LOG_VARIABLE] = outer_log
        sys.stdout, sys.stderr = stdout, stderr
        with suppress(OSError):
            file.close()


@contextmanager
def reporting_errors(log: Path | None = None) -> Iterator[None]:
    """Wraps a program's work: an error is printed, and ends the process with a code that tells its kind.

    :param log: a file to which all output is appended too.
    """
    with ExitStack() as stack:
        try:
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(errors="backslashreplace")  # Batch jobs may have an ASCII locale.
            if log is not None:
                stack.enter_context(copying_output(log))
            gc.freeze()  # Small steps would spend much of their time collecting among imported objects.
            yield
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(141)
        except Exception as error:
            print_error(error)
            sys.exit(1)

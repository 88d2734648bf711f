"""What every step shares: a log, and errors that reach the terminal in words."""

import argparse
import errno
import gc
import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from seedbed.errors import UserError


class _Tee:
    def __init__(self, terminal: TextIO, log: TextIO) -> None:
        self.terminal, self.log = terminal, log

    def write(self, text: str) -> int:
        # Neither a full disk nor a closed terminal may end a job by way of its messages.
        # A user's logging handler may hold this object after the log has closed.
        for stream in (self.terminal,) if self.log.closed else (self.log, self.terminal):
            with suppress(OSError):
                stream.write(text)
                if "\n" in text:
                    stream.flush()
        return len(text)

    def flush(self) -> None:
        self.write("")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.terminal, name)


def step_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--log", type=Path, help="a file that gets a copy of the output")
    return parser


def explain(error: BaseException) -> str | None:
    """The message for an error that needs no traceback."""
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
    message = explain(error)
    sys.stderr.write(f"Error: {message}\n" if message else "".join(traceback.format_exception(error)))


@contextmanager
def copying_output(log: Path) -> Iterator[None]:
    log.parent.mkdir(parents=True, exist_ok=True)
    file, terminal = log.open("a", encoding="utf-8"), (sys.stdout, sys.stderr)
    sys.stdout, sys.stderr = _Tee(sys.stdout, file), _Tee(sys.stderr, file)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = terminal
        with suppress(OSError):
            file.close()


@contextmanager
def reporting_errors(log: Path | None = None) -> Iterator[None]:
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


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Keeps the garbage collector from walking torch's many objects, during their import and ever after."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def limit_math_threads(count: int) -> None:
    """Works only before NumPy and torch are imported. Snakemake's own setting would follow the job's cores."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = str(count)

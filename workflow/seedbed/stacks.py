"""Files for the Python stacks of a trainer and its workers, written even if one crashes or hangs in C code."""

import faulthandler
import os
import signal
from contextlib import suppress
from pathlib import Path

# A process that keeps its stack writes it down on this signal.
DUMP_SIGNAL = signal.SIGUSR2
_FOLDER_VARIABLE = "SEEDBED_STACKS"


def keep_stacks_in(folder: Path) -> None:
    """Names the folder for this process and for those that it starts. Each has a file there, named by its id."""
    os.environ[_FOLDER_VARIABLE] = str(folder.absolute())


def keep_own_stack() -> None:
    """Has this process write its stack as it crashes, and on DUMP_SIGNAL. Without a file it goes to stderr."""
    descriptor = 2
    if file := _file(os.getpid()):
        with suppress(OSError):  # The disk may be full.
            file.parent.mkdir(exist_ok=True)
            descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    faulthandler.enable(descriptor)
    faulthandler.register(DUMP_SIGNAL, descriptor)


def drop_own_stack() -> None:
    """Deletes the file of a process that ends well."""
    if file := _file(os.getpid()):
        file.unlink(missing_ok=True)


def keeps_stack(pid: int) -> bool:
    """Whether a process has a file to write its stack to."""
    file = _file(pid)
    return file is not None and file.exists()


def stack_of(pid: int) -> str | None:
    """The stack that a process has written to its file, if any."""
    file = _file(pid)
    if file is None or not file.exists():
        return None
    stack, _, _ = file.read_text(errors="replace").partition("\nExtension modules:")
    return stack.strip() or None


def _file(pid: int) -> Path | None:
    folder = os.environ.get(_FOLDER_VARIABLE)
    return Path(folder, str(pid)) if folder else None

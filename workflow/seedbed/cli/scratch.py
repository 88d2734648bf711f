"""Trains runs outside the experiment's store, for the commands that only look at how a run goes."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from seedbed import library_warnings
from seedbed.bundle import script_command
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.store.run import RunOptions, StoredRun

_MOST_LINES_SHOWN = 100


class ScratchRunError(UserError):
    """The process of a scratch run failed. The message has what it printed, with any traceback."""

    def __init__(self, run: StoredRun, exit_code: int, output: str) -> None:
        if exit_code < 0:
            summary = f"{run.label()}: its process was killed by signal {-exit_code}."
        else:
            summary = f"{run.label()}: its process ended with exit code {exit_code}."
        super().__init__("\n".join([summary, *output.splitlines()[-_MOST_LINES_SHOWN:]]))


@contextmanager
def scratch_store(parent: Path | None = None) -> Iterator[Path]:
    """An empty store that is deleted after the block. It lies in `parent`, or else in the system's temporary folder."""
    with tempfile.TemporaryDirectory(dir=parent, prefix=".seedbed-scratch-") as folder:
        yield Path(folder)


def train_in_scratch(
    store: Path,
    spec: RunSpec,
    options: RunOptions,
    snapshot: str | None = None,
    script: str = "train",
    on_warning: Callable[[str], None] = library_warnings.show_once,
) -> StoredRun:
    """Trains a run in a process of its own, and gives it once it has ended. Of its output, only warnings are shown.

    Runs of one spec share a folder in a store, so a run that is to start from nothing needs a store of its own.
    """
    run = StoredRun.create(store, spec, options, snapshot)
    ended = subprocess.run(
        [*script_command(script), "--", str(run.job_input)],
        # A `breakpoint()` would otherwise wait for ever behind a prompt that no one sees.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if ended.returncode != 0 or not run.has_ended():
        raise ScratchRunError(run, ended.returncode, ended.stdout)
    for line in library_warnings.lines_in(ended.stdout):
        on_warning(line)
    return run

"""Trains runs outside the experiment's store, for the commands that only look at how a run goes."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import StringIO
from pathlib import Path
from typing import TypeVar

from seedbed import library_warnings
from seedbed.config.spec import RunSpec
from seedbed.process.calls import in_new_process
from seedbed.steps.train import train
from seedbed.store.run import RunOptions, StoredRun

T = TypeVar("T")


@contextmanager
def scratch_store(parent: Path | None = None) -> Iterator[Path]:
    """An empty store that is deleted after the block. It lies in `parent`, or else in the system's temporary folder."""
    with tempfile.TemporaryDirectory(dir=parent, prefix=".seedbed-scratch-") as folder:
        yield Path(folder)


def train_in_scratch(store: Path, spec: RunSpec, options: RunOptions, snapshot: str | None = None) -> StoredRun:
    """Trains a run in a process of its own, and returns it once it has ended.

    :param store: runs of one spec share a folder in it, so a run that is to start from nothing needs a store of its
        own.
    :param snapshot: the name of the store's copy of the user's code that it imports.
    """
    run = StoredRun.create(store, spec, options, snapshot)
    run_quietly(partial(train, run, supervised=True))
    return run


def run_quietly(work: Callable[[], T], on_warning: Callable[[str], None] = library_warnings.show_once) -> T:
    """Does the work in a new process. Of its output, only libraries' warnings are shown, once it has succeeded."""
    output = StringIO()
    result = in_new_process(work, output)
    for line in library_warnings.lines_in(output.getvalue()):
        on_warning(line)
    return result

"""What the rules' scripts share."""

import argparse
import faulthandler
import gc
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from seedbed.console import reporting_errors
from seedbed.process.fork_protocol import THREAD_VARIABLES
from seedbed.records import read_record
from seedbed.store.run import RestartError

T = TypeVar("T")

# The thread variables of the user's own environment, as JSON.
_USERS_THREADS_VARIABLE = "SEEDBED_USERS_THREADS"

_is_forked = False


def step_parser(description: str | None, on_cluster: bool = False) -> argparse.ArgumentParser:
    """The arguments of a script. One that may run `on_cluster` gets a flag that says when it does."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("input", type=Path, help="the job's input: a file in .work/jobs/, or a run in the store")
    parser.add_argument("--log", type=Path, help="a file that gets a copy of the output")
    if on_cluster:
        parser.add_argument("--on-cluster", action="store_true", help="watch the time limit, and bound resubmissions")
    return parser


def run_script(parser: argparse.ArgumentParser, kind: type[T], step: Callable[..., object]) -> None:
    """Reads the job's input, and calls `step` with it and with any further arguments of the parser."""
    faulthandler.enable(2)  # An env that crashes in C code then shows the Python stack.
    arguments = vars(parser.parse_args())
    with reporting_errors(arguments.pop("log")), restarting_on_request():
        step(read_record(arguments.pop("input"), kind), **arguments)


@contextmanager
def restarting_on_request() -> Iterator[None]:
    """Replaces this process with a new one of the same command if a step asks for that."""
    try:
        yield
    except RestartError:
        sys.stdout.flush()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Keeps the garbage collector from walking torch's many objects, during their import and ever after."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def set_forked() -> None:
    """Tells that this process came from the fork server, which has imported NumPy and torch for one thread."""
    global _is_forked
    _is_forked = True


def prepare_libraries(threads: int, device: str = "cpu") -> None:
    """Limits the threads of NumPy and torch. Call it before they are imported.

    In a fork of the server it raises RestartError, unless one thread on the CPU is asked for.

    :param threads: the agent's own number, since Snakemake's would follow the job's cores.
    :param device: the one that torch will use.
    """
    # CUDA does not survive a fork if any import has so much as asked for it.
    if _is_forked and (threads != 1 or device != "cpu"):
        raise RestartError
    remember_thread_variables()
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))


def remember_thread_variables() -> None:
    """Keeps the user's own values for `script_thread_variables`, before Snakemake or Seedbed sets them for a job."""
    given = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    os.environ.setdefault(_USERS_THREADS_VARIABLE, json.dumps(given))


def script_thread_variables(threads: int) -> dict[str, str]:
    """The variables that limit a user's script to so many threads, unless the user's environment has set them."""
    given = json.loads(os.environ.get(_USERS_THREADS_VARIABLE, "{}"))
    # Libraries prefer their own variable to this one, which they all read.
    return dict.fromkeys(THREAD_VARIABLES, given.get("OMP_NUM_THREADS", str(threads))) | given

"""The server runs this file once for its imports. Each fork then runs it as its script."""

import atexit
import json
import os
import pkgutil
import runpy
import sys
import threading
from contextlib import suppress
from importlib import import_module

import numpy as np
import snakemake.cli
import torch

import seedbed

# Not pygame: it would take over the signal of a crash.
IMPORTED_ON_FIRST_USE = [
    *("snakemake.workflow", "smart_open", "torch._dynamo", "gymnasium.envs.classic_control"),
    *(f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")),
]


def import_libraries():
    snakemake.cli.get_argument_parser()  # It loads the plugins.
    for name in IMPORTED_ON_FIRST_USE:
        import_module(name)
    for module in pkgutil.walk_packages(seedbed.__path__, "seedbed."):
        import_module(module.name)


def run_command():
    request = json.loads(os.environ.pop("SEEDBED_TEST_REQUEST"))
    os.chdir(request["folder"])
    # What the libraries have set as they were imported stays.
    for name in [*request["server_variables"], "PYTHONHASHSEED"]:
        os.environ.pop(name, None)
    os.environ.update(request["variables"])
    # No two new processes would draw the same numbers.
    np.random.seed()
    torch.default_generator.seed()
    del sys.argv[0]
    sys.orig_argv = [sys.executable, "-P", *sys.argv]
    runpy.run_path(sys.argv[0], run_name="__main__")


def leave(exit_code):
    """Python's own ending, short of taking the libraries apart, which takes longer than most jobs."""
    if not isinstance(exit_code, int | None):
        print(exit_code, file=sys.stderr)
        exit_code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for output in (sys.stdout, sys.stderr):
        with suppress(OSError):
            output.flush()
    os._exit(exit_code or 0)


if __name__ == "__main__":
    try:
        run_command()
    except SystemExit as leaving:
        leave(leaving.code)
    leave(0)
else:
    import_libraries()

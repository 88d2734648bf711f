"""Runs a command as a fork of the server, or else becomes the real program. Each job starts it, so it is light."""

import json
import os
import resource
import sys

from seedbed.process.fork_client import run_forked
from seedbed.process.fork_protocol import ADDRESS_VARIABLE

SETUP_FILE = "setup.json"
# The starts of the names of the variables that Python and the server's libraries read only once.
READ_AT_IMPORT = ("PYTHON", "NUMBA_", "MPL", "OPENBLAS_CORETYPE", "ATEN_", "CUDA_", "HOME", "XDG_", "LANG", "LC_")
# How `script_command` goes on after `env`.
BEFORE_A_SCRIPT = ["PYTHONHASHSEED=0", sys.executable, "-P"]


def inherited():
    """What a fork has from the server, and not from whoever starts the command."""
    limits = [list(resource.getrlimit(value)) for name, value in vars(resource).items() if name.startswith("RLIMIT_")]
    variables = {name: value for name, value in os.environ.items() if name.startswith(READ_AT_IMPORT)}
    variables.pop("PYTHONHASHSEED", None)
    return [os.getpgrp(), limits, variables]


def python_command(program, arguments):
    """The file that Python would run, and its arguments. None for a command that must be left as it is."""
    if program != "env":
        return [os.path.join(os.path.dirname(sys.executable), program), *arguments]
    if arguments[:3] != BEFORE_A_SCRIPT:
        return None
    script = os.path.basename(arguments[3])
    # A Snakemake that did not come by way of a stand-in has a fork server of its own.
    if script == "fork_server.py" or os.environ.get(ADDRESS_VARIABLE):
        return None
    return arguments[4:] if script == "fork_client.py" else arguments[3:]


def path_without(folder):
    return os.pathsep.join(entry for entry in os.environ["PATH"].split(os.pathsep) if entry != folder)


def main(folder, program, *arguments):
    with open(os.path.join(folder, SETUP_FILE)) as file:
        setup = json.load(file)
    command = python_command(program, list(arguments))
    if command is None or inherited() != setup["inherited"]:
        os.environ["PATH"] = path_without(folder)
        os.execvp(program, [program, *arguments])

    # The jobs of a warm Snakemake are forks already, so it needs no server of its own.
    variables = os.environ | {"SEEDBED_FORK": "0"} | ({"PYTHONHASHSEED": "0"} if program == "env" else {})
    request = {"folder": os.getcwd(), "variables": variables, "server_variables": list(setup["variables"])}
    # The server takes only a client that is in its own folder, with its own variables.
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(setup["variables"], PYTHONHASHSEED="0", SEEDBED_TEST_REQUEST=json.dumps(request))
    run_forked([os.path.join(os.path.dirname(__file__), "fork.py"), *command])


if __name__ == "__main__":
    main(*sys.argv[1:])

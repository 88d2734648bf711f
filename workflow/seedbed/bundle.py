"""Finds the files that ship with Seedbed, in a checkout and in a wheel alike."""

import sys
from pathlib import Path

# The software of each job under `--sdm conda`. An experiment's folder has its own copy.
CONDA_FILE = "envs/seedbed.yaml"


def bundled(relative: str) -> Path:
    """The path of a file that ships with Seedbed, in a wheel or in a checkout.

    :param relative: its path from the root of the checkout.
    """
    package = Path(__file__).resolve().parent
    in_wheel = package / "_bundle"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / relative


def workflow_file() -> str:
    """Finds Seedbed's rules, for a Snakefile's `include:`.

    :return: the path of the file that includes them all. Its rule `seedbed` asks for all outputs.
    """
    return str(bundled("workflow/rules/main.smk"))


def package_file(relative: str) -> str:
    """The path of a module of this package that is run as a program.

    :param relative: its path from the package's folder.
    """
    return str(Path(__file__).resolve().parent / relative)


def python_command(file_and_arguments: list[str], python: str = sys.executable) -> list[str]:
    """The command line that runs a Python file. With -P, the files beside it shadow no user's module."""
    # The order of a set of strings follows the hash seed, which Python would draw anew for each process.
    return ["env", "PYTHONHASHSEED=0", python, "-P", *file_and_arguments]


def fork_client_command(file_and_arguments: list[str]) -> list[str]:
    """The command line that runs a Python file in a fork of the server, or in a new process if there is no server."""
    return python_command([package_file("process/fork_client.py"), *file_and_arguments])


def script_command(step: str, python: str = sys.executable) -> list[str]:
    """The command line that runs a step's script in a new process.

    :param step: the script's name in `workflow/scripts`, without `.py`.
    """
    return python_command([_script(step)], python)


def forked_command(step: str) -> list[str]:
    """Like `script_command`, but through the fork server."""
    return fork_client_command([_script(step)])


def _script(step: str) -> str:
    return str(bundled(f"workflow/scripts/{step}.py"))

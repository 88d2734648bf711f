"""Finds the files that ship with Seedbed, in a checkout and in a wheel alike."""

import sys
from pathlib import Path

# The software of each job under `--sdm conda`. An experiment's folder has its own copy.
CONDA_FILE = "envs/seedbed.yaml"


def bundled(relative: str) -> Path:
    """The path of a file that ships with Seedbed, from its place in the checkout."""
    package = Path(__file__).resolve().parent
    in_wheel = package / "_bundle"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / relative


def workflow_file() -> str:
    """The path that a Snakefile includes to get all of Seedbed's rules."""
    return str(bundled("workflow/rules/main.smk"))


def script_command(step: str, python: str = sys.executable) -> list[str]:
    """The words that run a step's script. With -P, scripts such as `video.py` cannot shadow a user's module."""
    # The order of a set of strings follows the hash seed, which Python would draw anew for each process.
    return ["env", "PYTHONHASHSEED=0", python, "-P", str(bundled(f"workflow/scripts/{step}.py"))]


def forked_command(step: str) -> list[str]:
    """The words that run a step's script as a fork of the server, or as `script_command` would if there is none."""
    return [*script_command("forked"), script_command(step)[-1]]

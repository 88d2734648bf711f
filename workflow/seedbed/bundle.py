"""Finds the files that ship with Seedbed, in a checkout and in a wheel alike."""

from pathlib import Path


def bundled(relative: str) -> Path:
    package = Path(__file__).resolve().parent
    in_wheel = package / "_bundle"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / relative


def workflow_file() -> str:
    """The path that a Snakefile includes to get all of Seedbed's rules."""
    return str(bundled("workflow/rules/main.smk"))

"""Migrates the stored runs for which that takes the user's code."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.migrations.inspection import inspect_and_migrate
from seedbed.migrations.runs import Migration
from seedbed.process.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), Migration, inspect_and_migrate)

"""Finds the modules that the runs of an earlier release import."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.steps.adopt import Probes, list_imports
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), Probes, list_imports)

"""Builds each env and agent once, and writes down the first failure."""

import os

import seedbed.process.quiet_start  # noqa: F401
from seedbed.library_warnings import MARKERS_VARIABLE
from seedbed.plan.precheck import Checks
from seedbed.process.script import run_script, step_parser
from seedbed.steps.precheck import run_checks

if __name__ == "__main__":
    os.environ.pop(MARKERS_VARIABLE, None)  # No one sees this output, so its warnings must not count as shown.
    run_script(step_parser(__doc__), Checks, run_checks)

"""Builds each env and agent once, and writes down the first failure."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.precheck import Checks
from seedbed.steps.precheck import run_checks
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), Checks, run_checks)

"""Writes the tables across seeds."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import Aggregate
from seedbed.steps.aggregate import aggregate
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), Aggregate, aggregate)

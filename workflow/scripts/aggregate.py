"""Writes the tables across seeds."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import Aggregate
from seedbed.process.script import run_script, step_parser
from seedbed.steps.aggregate import aggregate

if __name__ == "__main__":
    run_script(step_parser(__doc__), Aggregate, aggregate)

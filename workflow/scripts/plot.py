"""Draws the figures."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import Plot
from seedbed.steps.plot import plot
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("--processes", type=int, default=1)
    run_script(parser, Plot, plot)

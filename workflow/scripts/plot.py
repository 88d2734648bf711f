"""Draws the figures."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import Plot
from seedbed.process.script import run_script, step_parser
from seedbed.steps.plot import plot

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("--processes", type=int, default=1)
    run_script(parser, Plot, plot)

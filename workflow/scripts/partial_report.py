"""Writes tables, plots and a report that are marked as partial, after some runs have failed."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.steps.leftovers import PartialReport
from seedbed.steps.publish import partial_report
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), PartialReport, partial_report)

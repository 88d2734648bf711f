"""Writes tables, plots and a report that are marked as partial, after some runs have failed."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.process.script import run_script, step_parser
from seedbed.steps.leftovers import PartialReport
from seedbed.steps.publish import partial_report

if __name__ == "__main__":
    run_script(step_parser(__doc__), PartialReport, partial_report)

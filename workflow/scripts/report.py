"""Writes report.html."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import Report
from seedbed.steps.report import report
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), Report, report)

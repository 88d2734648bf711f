"""Writes report.html."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import Report
from seedbed.process.script import run_script, step_parser
from seedbed.steps.report import report

if __name__ == "__main__":
    run_script(step_parser(__doc__), Report, report)

"""Typesets one table of the paper."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import PaperTableJob
from seedbed.process.script import run_script, step_parser
from seedbed.steps.paper import paper_part

if __name__ == "__main__":
    run_script(step_parser(__doc__), PaperTableJob, paper_part)

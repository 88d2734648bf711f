"""Makes the paper's figures and tables."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import PaperParts
from seedbed.steps.paper import paper_parts
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), PaperParts, paper_parts)

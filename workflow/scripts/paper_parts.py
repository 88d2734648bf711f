"""Makes the paper's figures and tables."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import PaperParts
from seedbed.process.script import run_script, step_parser
from seedbed.steps.paper import paper_parts

if __name__ == "__main__":
    run_script(step_parser(__doc__), PaperParts, paper_parts)

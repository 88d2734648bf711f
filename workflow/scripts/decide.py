"""Records which runs fill a round's slots."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import Decide
from seedbed.steps.decide import decide
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), Decide, decide)

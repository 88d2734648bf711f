"""Records which runs fill a round's slots."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import Decide
from seedbed.process.script import run_script, step_parser
from seedbed.steps.decide import decide

if __name__ == "__main__":
    run_script(step_parser(__doc__), Decide, decide)

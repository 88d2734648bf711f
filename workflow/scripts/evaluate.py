"""Gives a trained run its final evaluation and its tests."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import Evaluate
from seedbed.process.script import run_script, step_parser
from seedbed.steps.evaluate import evaluate

if __name__ == "__main__":
    run_script(step_parser(__doc__), Evaluate, evaluate)

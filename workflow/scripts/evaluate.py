"""Gives a trained run its final evaluation and its tests."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import Evaluate
from seedbed.steps.evaluate import evaluate
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), Evaluate, evaluate)

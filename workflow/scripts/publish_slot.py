"""Publishes the run that a decision has put into a slot."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import PublishSlot
from seedbed.steps.publish_slot import publish_slot
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), PublishSlot, publish_slot)

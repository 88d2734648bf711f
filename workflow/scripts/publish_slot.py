"""Publishes the run that a decision has put into a slot."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import PublishSlot
from seedbed.process.script import run_script, step_parser
from seedbed.steps.publish import publish_slot

if __name__ == "__main__":
    run_script(step_parser(__doc__), PublishSlot, publish_slot)

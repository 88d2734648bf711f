"""Trains the member of a game that a decision has put into a slot."""

from functools import partial

import seedbed.process.quiet_start  # noqa: F401
from seedbed.migrations.resuming import restore_any
from seedbed.plan.jobs import TrainMember
from seedbed.process.script import run_script, step_parser
from seedbed.steps.train_slot import train_slot

if __name__ == "__main__":
    step = partial(train_slot, supervised=True, restore=restore_any)
    run_script(step_parser(__doc__, on_cluster=True), TrainMember, step)

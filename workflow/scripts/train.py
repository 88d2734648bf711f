"""Trains one stored run, from its newest checkpoint on."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.console import reporting_errors
from seedbed.migrations.resuming import restore_any
from seedbed.process.script import restarting_on_request, step_parser
from seedbed.steps.train import train
from seedbed.store.run import StoredRun

if __name__ == "__main__":
    arguments = step_parser(__doc__, on_cluster=True).parse_args()
    with reporting_errors(arguments.log), restarting_on_request():
        train(StoredRun.from_job_input(arguments.input), arguments.on_cluster, supervised=True, restore=restore_any)

"""Trains and evaluates one run of a scratch store briefly, and measures it for `seedbed try`."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.console import reporting_errors
from seedbed.process.script import step_parser
from seedbed.steps.try_run import try_run
from seedbed.store.run import StoredRun

if __name__ == "__main__":
    arguments = step_parser(__doc__).parse_args()
    with reporting_errors(arguments.log):
        try_run(StoredRun.from_job_input(arguments.input).absolute())

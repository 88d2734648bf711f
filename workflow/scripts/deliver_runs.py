"""Sends runs that have ended to one tracker."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.process.script import run_script, step_parser
from seedbed.trackers.delivery import Delivery, deliver

if __name__ == "__main__":
    run_script(step_parser(__doc__), Delivery, deliver)

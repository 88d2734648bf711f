"""Runs the script in its arguments as a fork of the server, if there is one."""

import sys

import seedbed.steps.quiet_interrupt  # noqa: F401
from seedbed.forking.client import run_forked

if __name__ == "__main__":
    run_forked(sys.argv[1:])

"""Runs the script in its arguments as a fork of the server, if there is one."""

import sys

import seedbed.process.quiet_interrupt  # noqa: F401
from seedbed.process.fork_client import run_forked

if __name__ == "__main__":
    run_forked(sys.argv[1:])

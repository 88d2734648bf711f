"""Runs the command in its arguments, and beside it the other members of this cluster job's pack."""

import sys

from seedbed.steps.pack import run_pack

if __name__ == "__main__":
    sys.exit(run_pack(sys.argv[1:]))

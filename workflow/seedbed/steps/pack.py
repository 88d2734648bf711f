"""Runs the members of a pack side by side, each as the process that it would be alone.

It is a program, whose arguments are the command of the first member.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import FrameType

from seedbed.bundle import script_command
from seedbed.plan.allocations import ALLOCATION_VARIABLE, PackMember, present_allocation


def run_pack(first_command: list[str]) -> int:
    """Waits for all members. Gives the first one's exit code, since Snakemake takes that for the first one's job."""
    allocation = present_allocation()
    os.environ.pop(ALLOCATION_VARIABLE, None)
    others = allocation.members[1:] if allocation else []
    processes = [subprocess.Popen(command) for command in (first_command, *map(_command, others))]

    def pass_on(number: int, _frame: FrameType | None) -> None:
        for process in processes:
            process.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_on)
    codes = [process.wait() for process in processes]
    return codes[0]


def _command(member: PackMember) -> list[str]:
    Path(member.log).unlink(missing_ok=True)  # As Snakemake does before a job.
    return [*script_command(member.rule), "--on-cluster", f"--log={member.log}", "--", member.input]


if __name__ == "__main__":
    sys.exit(run_pack(sys.argv[1:]))

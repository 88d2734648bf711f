"""An allocation: one job of a cluster's scheduler, which holds one of Seedbed's jobs or a pack of them."""

import os
from pathlib import Path

from msgspec import field

from seedbed.records import Record, read_record_if_intact

# In a cluster job, these give the file of its allocation, and the Unix time at which its `runtime` is over.
ALLOCATION_VARIABLE = "SEEDBED_ALLOCATION"
DEADLINE_VARIABLE = "SEEDBED_DEADLINE"
# A shell reads this path, so it holds no name of the user's.
FOLDER = Path(".snakemake/seedbed-allocations")


class PackMember(Record, frozen=True):
    """A job that may go to a cluster. The script of its rule takes its input and its log."""

    rule: str
    input: str
    log: str
    output: str


class Allocation(Record, frozen=True):
    """The first member is the job that Snakemake runs. That one starts the others."""

    members: list[PackMember]
    runtime_minutes: float | None
    # The rest is known once the scheduler has accepted it, and lets a later command find it.
    executor: str = ""
    job_id: str | None = None
    job_name: str | None = None
    logs: list[str] = field(default_factory=list)


def present_allocation() -> Allocation | None:
    """The allocation that this process runs in."""
    file = os.environ.get(ALLOCATION_VARIABLE)
    return read_record_if_intact(Path(file), Allocation) if file else None

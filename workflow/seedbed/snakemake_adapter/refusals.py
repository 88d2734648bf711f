"""Tells a scheduler that has no room now from one that will never take a job."""

import re

# Such as QOSMaxWallDurationPerJobLimit. sbatch prints one of these above its sentence on policy.
_SLURM_REASON = re.compile(r"\b(QOS|Assoc)[A-Z]\w+")
_NO_ROOM = re.compile(
    r"job submit limit|temporarily|timed out|unable to contact|try again"  # SLURM
    r"|would exceed|maximum number of jobs|too many jobs"  # PBS, Torque
    r"|pending job threshold|jobs are allowed",  # LSF, Grid Engine
    re.IGNORECASE,
)


def is_for_now(message: str, was_accepted_before: bool) -> bool:
    """Whether to wait and submit again. `was_accepted_before` says that a like job is in the queue."""
    if reason := _SLURM_REASON.search(message):
        return "Submit" in reason[0] or "Jobs" in reason[0]
    return was_accepted_before or _NO_ROOM.search(message) is not None

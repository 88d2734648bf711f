"""Tells a scheduler that is busy or full from one that will never take a job."""

import re
from enum import Enum, auto


class Refusal(Enum):
    """Why a scheduler has refused a job."""

    # The scheduler itself is busy, restarting or out of reach.
    TRANSIENT = auto()
    # A limit on the number of this user's jobs.
    USER_LIMIT = auto()
    # A limit on the number of jobs that other people's count towards.
    SHARED_LIMIT = auto()
    LASTING = auto()


_TRANSIENT = re.compile(
    r"temporarily|timed out|unable to contact|zero bytes were transmitted|rate limit exceeded"
    r"|MaxJobCount limit reached|unexpected message received|standby mode",
    re.IGNORECASE,
)
# Such as QOSMaxWallDurationPerJobLimit and MaxGRESPerAccount. sbatch prints one above its sentence on policy.
_SLURM_REASON = re.compile(r"\b(?:QOS|Assoc)[A-Z]\w+|\bMax[A-Z]\w*Per[A-Z]\w+")
_LIMIT = re.compile(
    r"job submit limit"  # SLURM
    r"|would exceed|maximum number of jobs|too many jobs"  # PBS, Torque
    r"|pending job threshold|jobs are allowed",  # LSF, Grid Engine
    re.IGNORECASE,
)


def kind_of_refusal(message: str, was_accepted_before: bool) -> Refusal:
    """Reads the scheduler's words.

    :param was_accepted_before: whether a job with the same resources is in the queue. That decides unknown words.
    """
    if _TRANSIENT.search(message):
        return Refusal.TRANSIENT
    if reason := _SLURM_REASON.search(message):
        if not re.search("Submit|Jobs", reason[0]):
            return Refusal.LASTING
        return Refusal.SHARED_LIMIT if re.search("Grp|PerAccount", reason[0]) else Refusal.USER_LIMIT
    if _LIMIT.search(message):
        return Refusal.USER_LIMIT
    if was_accepted_before or "try again" in message.lower():
        return Refusal.SHARED_LIMIT
    return Refusal.LASTING

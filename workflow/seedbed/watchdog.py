"""A trainer's signs of life, in memory that it shares with the supervisor that forked it."""

import mmap
from enum import IntEnum
from itertools import count


class Activity(IntEnum):
    """What a trainer is busy with. Each has its own time after which the run counts as stalled."""

    OTHER = 0
    BUILDING_ENVS = 1
    STEPPING_ENVS = 2
    RESTORING = 3
    RUNNING_SCRIPT = 4


# The number of pings so far, times the number of activities, plus the activity that the last one began.
_shared = memoryview(bytearray(8)).cast("Q")
_pings = count(len(Activity), len(Activity))


def share_with_forks() -> None:
    """Gives this process and those that it forks from now on a counter of their own."""
    global _shared
    _shared = memoryview(mmap.mmap(-1, 8)).cast("Q")


def ping(activity: Activity) -> None:
    """Tells that one activity has ended and another begins. It is cheap enough for every step."""
    _shared[0] = next(_pings) + activity


def last_ping() -> tuple[int, Activity]:
    """The number of pings so far, and the activity since the last."""
    pings, activity = divmod(_shared[0], len(Activity))
    return pings, Activity(activity)

"""Tells the tags that measure the machine from those that measure the training."""

import re

import numpy as np

from seedbed.logs.points import Points

_WORDS = {
    *("time", "times", "timer", "timers", "timing", "timestamp", "walltime", "wallclock", "runtime", "clock"),
    *("duration", "elapsed", "eta", "s", "ms", "sec", "secs", "second", "seconds", "minutes", "hours"),
    *("fps", "sps", "ups", "speed", "throughput", "perf", "cpu", "gpu", "ram", "mem", "memory", "pid"),
}


def is_a_timing(tag: str) -> bool:
    """Whether a tag's name says that two equal trainings differ in it, as in `charts/SPS` and `TotalTime`."""
    return any(word.lower() in _WORDS for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tag))


def without_timings(points: Points) -> Points:
    """The other points, by step and then by tag. The order of a script's log files may follow the clock."""
    names = np.array(points.tags, str)
    points = points.take(~np.array([is_a_timing(tag) for tag in names], bool)[points.tag])
    return points.take(np.lexsort((np.argsort(np.argsort(names))[points.tag], points.step)))

"""Time to a threshold, with the runs that never got there counted as censored."""

import numpy as np

# A share that should be exactly a half may fall short of it by rounding.
_HALF = 0.5 - 1e-12


def share_reached(times: np.ndarray, reached: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Kaplan-Meier estimate of the share of runs that have reached a threshold.

    :param times: of shape (runs,): when each reached it, or else when it ended.
    :param reached: booleans of the same shape.
    :return: the distinct times at which runs reached it, and the share by each.
    """
    event_times, event_counts = np.unique(times[reached], return_counts=True)
    at_risk = len(times) - np.searchsorted(np.sort(times), event_times)
    return event_times, 1 - np.cumprod(1 - event_counts / at_risk)


def median_time(times: np.ndarray, reached: np.ndarray) -> float:
    """The first time by which half of the runs are there. NaN if that never happens, or if a time is unknown."""
    if np.isnan(times).any():
        return np.nan
    event_times, share = share_reached(times, reached)
    late_enough = event_times[share >= _HALF]
    if len(late_enough) == 0:
        return np.nan
    return float(late_enough[0])

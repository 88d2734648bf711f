"""The curves of an agent's runs, with a diverged run at the floor from the step at which it diverged."""

import numpy as np

from seedbed.stats.curves.joining import Curve
from seedbed.stats.runs.run_data import RunData
from seedbed.status import Status


def floored_curves(runs: list[RunData], tag: str, x: str, smooth: int, floor: float | None) -> list[Curve | None]:
    """Each run's curve by "step" or by "seconds". Without a floor, as for a loss, a diverged run has none."""
    curves = [run.curve(tag, x, smooth) for run in runs]
    ends = {index: _end(run, x) for index, run in enumerate(runs) if run.status == Status.DIVERGED}
    if not ends:
        return curves
    healthy = [curve.x for index, curve in enumerate(curves) if curve is not None and index not in ends]
    if healthy:
        # On the points of a healthy run, the band needs no interpolation.
        grid = max(healthy, key=lambda points: points[-1])
    else:
        budgets = [runs[index].budget or 0 for index in ends if x == "step"]
        grid = np.unique([*(end for end in ends.values() if end is not None), *budgets])
    is_logged = any(curve is not None for curve in curves)
    for index, end in ends.items():
        if floor is None or end is None or not is_logged:
            curves[index] = None
        else:
            curves[index] = _floored(curves[index], end, grid, floor)
    return curves


def _end(run: RunData, x: str) -> float | None:
    if x == "step":
        return run.steps
    return None if run.clock is None else float(run.clock.values[-1])


def _floored(curve: Curve | None, end: float, grid: np.ndarray, floor: float) -> Curve | None:
    later = grid[grid >= end]
    x, values = later, np.full(len(later), floor)
    if curve is not None:
        is_earlier = curve.x < end
        x, values = np.concatenate([curve.x[is_earlier], x]), np.concatenate([curve.values[is_earlier], values])
    return Curve(x, values) if len(x) else None

"""Writes the folder `tensorboard/`."""

import shutil
from pathlib import Path

import numpy as np

from seedbed.analysis.bands import each_band
from seedbed.analysis.findings import Findings
from seedbed.logs.discovery import MERGED_NAME
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import Points
from seedbed.names import folder_name


def write_bands(folder: Path, findings: Findings) -> None:
    """Replaces the folder with event files of each agent's mean and bounds.

    The three lie in folders of their own and have the same tags, so that TensorBoard draws them together.
    """
    shutil.rmtree(folder, ignore_errors=True)
    points_by_folder: dict[Path, list[Points]] = {}
    for env, agent, tag, band in each_band(findings.curves_by_step):
        shown = band.shown()
        agent_folder = folder / folder_name(env) / folder_name(agent)
        for name, values in (("mean", shown.mean), ("low", shown.low), ("high", shown.high)):
            points_by_folder.setdefault(agent_folder / name, []).append(_finite_points(tag, shown.x, values))
    for path, parts in points_by_folder.items():
        write_events(path / MERGED_NAME, Points.join(parts))


def _finite_points(tag: str, steps: np.ndarray, values: np.ndarray) -> Points:
    zeros = np.zeros(len(steps))
    points = Points.of([tag], tag=zeros, step=steps, wall_time=zeros, value=values)
    return points.take(np.isfinite(values))

"""Writes the folder `tensorboard/`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seedbed.importers.discovery import MERGED_NAME
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import Points
from seedbed.names import folder_name
from seedbed.stats.curves.bands import Band, each_band
from seedbed.stats.findings import Findings


def write_bands(folder: Path, findings: Findings) -> None:
    """Writes event files of each agent's mean and bounds.

    The three lie in folders of their own and have the same tags, so that TensorBoard draws them together.
    """
    bands_by_folder: dict[Path, list[tuple[str, Band]]] = {}
    for env, agent, tag, band in each_band(findings.curves_by_step):
        bands_by_folder.setdefault(folder / folder_name(env) / folder_name(agent), []).append((tag, band))
    for agent_folder, bands in bands_by_folder.items():
        for statistic in ("mean", "low", "high"):
            write_events(agent_folder / statistic / MERGED_NAME, _Lines(bands, statistic))


@dataclass(frozen=True)
class _Lines:
    """One statistic of each tag's band, as a `PointSource`. A band may have a point for every episode."""

    bands: list[tuple[str, Band]]
    statistic: str

    def blocks(self, size: int) -> Iterator[Points]:
        for tag, band in self.bands:
            shown = band.shown()
            yield from _finite_points(tag, shown.x, getattr(shown, self.statistic)).blocks(size)


def _finite_points(tag: str, steps: np.ndarray, values: np.ndarray) -> Points:
    zeros = np.zeros(len(steps))
    points = Points.of([tag], tag=zeros, step=steps, wall_time=zeros, value=values)
    return points.take(np.isfinite(values))

"""Reads single runs again, for curves that the findings do not hold."""

from collections.abc import Iterator

from seedbed.logs.blocks import PointFile
from seedbed.results.layout import Layout, run_key
from seedbed.stats.findings import Findings
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.series import Scalars
from seedbed.status import ENDED


def load_runs(findings: Findings, layout: Layout, env: str, agent: str) -> Iterator[RunData]:
    """Yields an agent's runs on an env, with all that their curves need. One that has not ended has no points."""
    for run in findings.outlines.get((env, agent), []):
        file = layout.points(run_key(env, agent, run.seed))
        points = Scalars.of(PointFile(file)) if run.status in ENDED else Scalars.none()
        yield RunData(env, agent, points=points, **vars(run))

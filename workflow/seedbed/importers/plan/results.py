"""Reads the runs of another Seedbed experiment, with the names and scores of its tables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from seedbed.errors import UserError, suggest, truncated_list
from seedbed.plan.runs import PublishedScore, RunName
from seedbed.records import read_record
from seedbed.results.layout import RESULTS_FORMAT, RUN_RECORD, Layout
from seedbed.results.record import ExperimentRecord
from seedbed.status import Status


@dataclass(frozen=True)
class ImportedResult:
    """A row of the other experiment's `scores.csv`."""

    name: RunName
    status: Status
    score: PublishedScore
    # Its `scalars.csv`. None for a run of which only the score is known.
    log: Path | None


def published_runs(folder: Path, envs: list[str], agents: list[str]) -> list[ImportedResult]:
    """The experiment's runs of these envs and agents. An empty list stands for all."""
    layout = Layout(folder)
    if not layout.experiment_record.exists() or not layout.table("scores").exists():
        below = truncated_list(
            path.parent for pattern in ("*/", "results/*/") for path in folder.glob(f"{pattern}experiment.json")
        )
        fix = f"Did you mean {below}?" if below else "Give a folder results/NAME of an experiment that has run."
        raise UserError(f"{folder} lacks experiment.json or tables/scores.csv. {fix}")
    if read_record(layout.experiment_record, ExperimentRecord, RESULTS_FORMAT).partial:
        raise UserError(f"{folder} holds partial results. Finish that experiment first.")
    runs = list(_rows(layout))
    for role, wanted in (("env", envs), ("agent", agents)):
        known = list(dict.fromkeys(getattr(run.name, role) for run in runs))
        if unknown := [name for name in wanted if name not in known]:
            raise UserError(f"{folder} has no {role} {unknown[0]}. {suggest(unknown[0], known)}")
        runs = [run for run in runs if not wanted or getattr(run.name, role) in wanted]
    for run in runs:
        if run.log and not run.log.exists():
            raise UserError(f"{run.log} is missing. Run snakemake in that experiment, which trains nothing again.")
    return runs


def published_run_at(path: Path) -> ImportedResult | None:
    """The run that has this folder under some experiment's `runs/`, or this file in it."""
    folder = path if path.is_dir() else path.parent
    if not (folder / RUN_RECORD).exists() or len(folder.absolute().parents) < 4:
        return None
    layout = Layout(folder.parents[3] if len(folder.parents) > 3 else folder.absolute().parents[3])
    table = layout.table("scores")
    if not table.exists() or not layout.experiment_record.exists():
        return None
    return _by_key(layout, table.stat().st_mtime_ns).get("/".join(folder.absolute().parts[-3:]))


@lru_cache(maxsize=1)
def _by_key(layout: Layout, _version: int) -> dict[str, ImportedResult]:
    return {run.name.key: run for run in _rows(layout) if run.score.value is not None}


def _rows(layout: Layout) -> Iterator[ImportedResult]:
    from seedbed.importers.tabular.table_runs import seed_of
    from seedbed.results.tables import read_table

    table = layout.table("scores")
    for row in read_table(table).itertuples():
        name = RunName(row.env, row.agent, seed_of(str(row.seed)))
        status = Status.DIVERGED if row.status == Status.DIVERGED else Status.IMPORTED
        source = row.score_source if isinstance(row.score_source, str) else None  # An empty cell is NaN.
        score = PublishedScore(row.score if math.isfinite(row.score) else None, source or None, str(table))
        log = layout.run(name.key) / "scalars.csv"
        yield ImportedResult(name, status, score, log if log.parent.exists() else None)

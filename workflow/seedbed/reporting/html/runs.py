"""Each run's curves, record and files, which `assets/runs.js` shows."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from seedbed.importers.discovery import MERGED_NAME
from seedbed.logs.points import matches
from seedbed.records import Record
from seedbed.reporting.html.charts import Thinning, short_numbers, short_x
from seedbed.reporting.html.embedded_files import Download, EmbeddedFiles, SizeBudget
from seedbed.reporting.text.formatting import number, x_axis_name
from seedbed.reporting.text.wording import curve_name
from seedbed.stats.curves.joining import averaged
from seedbed.stats.curves.step_axes import BY_COUNTER
from seedbed.stats.findings import Findings
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.run_tables import ScoreRow

_POINTS_IN_ALL = 250_000
_CSV_BYTES = 1_500_000
# In the order in which they get room. Models stay in the folder. The event file is not even named, as an archive
# leaves it out.
_EMBEDDED_FILES = ("evaluations.csv", "episodes.csv", "progress.csv", "scalars.csv")
_RECORD = "run.json"


class PublishedRun(NamedTuple):
    """A run that has ended, and its folder under `runs/`."""

    data: RunData
    folder: Path


# Takes an env and an agent.
RunLoader = Callable[[str, str], Iterable[PublishedRun]]


class RunCurve(Record, frozen=True):
    """One tag of one run."""

    tag: str
    x_name: str
    y: str
    x: list[float]
    values: list[float]
    window: float | None
    thinned: bool


class Run(Record, frozen=True):
    """A run on the page. One that has not ended, or of which only a score was imported, has no curves or files."""

    agent: str
    seed: str
    status: str
    title: str
    outcome: str
    curves: list[RunCurve]
    # The text of `run.json`, without secrets.
    record: str
    files: list[Download]


def embed_runs(findings: Findings, load: RunLoader, embedded: EmbeddedFiles) -> dict[str, str | None]:
    """Embeds each env's runs, and returns their element's id."""
    rows_by_group: dict[tuple[str, str], list[ScoreRow]] = {}
    for row in findings.scores.itertuples(index=False):
        rows_by_group.setdefault((row.env, row.agent), []).append(row)
    curve_count = sum(max(1, len(findings.curves.get(env, {}))) for env in findings.scores["env"])
    thinning = Thinning.sharing(_POINTS_IN_ALL, curve_count)

    runs_by_env: dict[str, list[Run]] = {}
    with_folders: list[tuple[Run, Path]] = []
    for (env, agent), rows in rows_by_group.items():
        row_of = {row.seed: row for row in rows}
        # Only the thinned curves are kept, so that memory does not grow with the seeds.
        published = {
            source.data.seed: (_run(findings, row_of[source.data.seed], source, thinning, embedded), source.folder)
            for source in load(env, agent)
            if source.data.seed in row_of
        }
        for row in rows:
            if row.seed in published:
                run, folder = published[row.seed]
                with_folders.append((run, folder))
            else:
                run = _run(findings, row, None, thinning, embedded)
            runs_by_env.setdefault(env, []).append(run)
    _add_files(with_folders, embedded)
    return {env: embedded.add_json(runs) for env, runs in runs_by_env.items()}


def _run(
    findings: Findings, row: ScoreRow, source: PublishedRun | None, thinning: Thinning, embedded: EmbeddedFiles
) -> Run:
    curves, record = [], ""
    if source is not None:
        curves = list(run_curves(findings, source.data, thinning))
        record = embedded.files.record(source.folder / _RECORD)
    title = run_title(findings, row.env, row.agent, row.seed)
    return Run(row.agent, str(row.seed), row.status, title, _outcome(row), curves, record, files=[])


def run_title(findings: Findings, env: str, agent: str, seed: int | str) -> str:
    return f"{findings.label(agent)} on {findings.label(env)}, seed {seed}"


def _outcome(row: ScoreRow) -> str:
    """Such as "Status: finished. Score: 500, from final evaluation. Steps: 10,240."."""
    text = f"Status: {row.status}."
    if row.score is not None and pd.notna(row.score):
        text += f" Score: {number(row.score)}, from {row.score_source}."
    if pd.notna(row.steps):
        text += f" Steps: {row.steps:,}."
    return text


def run_curves(findings: Findings, run: RunData, thinning: Thinning) -> Iterator[RunCurve]:
    settings = findings.analysis
    bands_by_tag = findings.curves.get(run.env, {})
    # An env on which every run diverged has no bands.
    tags = list(bands_by_tag) or [tag for tag in run.tags if matches(tag, settings.tags)]
    for tag in tags:
        own_tag = tag if run.has_logged(tag) else tag.rpartition(BY_COUNTER)[0]
        x_name = x_axis_name(settings.x, run.counter_of(own_tag))
        band = bands_by_tag.get(tag, {}).get(run.agent)
        curve = run.curve(own_tag, settings.x, settings.smooth)
        others = bands_by_tag.get(tag, {}).values()
        if curve is None or any(x_axis_name(settings.x, other.counter) != x_name for other in others):
            continue
        window = None if band is None else band.window
        x, values = averaged(curve, window)
        kept = thinning.kept(len(x))
        y = curve_name(findings, run.env, tag)
        yield RunCurve(
            tag, x_name, y, short_x(x[kept]), short_numbers(values[kept]), window, thinned=len(kept) < len(x)
        )


def _add_files(runs: list[tuple[Run, Path]], embedded: EmbeddedFiles) -> None:
    """Each run gets room for its evaluations before any gets room for its episodes, and so on."""
    budget = SizeBudget(_CSV_BYTES)
    names_by_folder = {folder: sorted(path.name for path in folder.glob("[!.]*.*")) for _, folder in runs}
    for name in _EMBEDDED_FILES:
        for run, folder in runs:
            if name in names_by_folder[folder]:
                run.files.append(embedded.offer(folder / name, budget))
    for run, folder in runs:
        others = [name for name in names_by_folder[folder] if name not in (*_EMBEDDED_FILES, MERGED_NAME)]
        run.files.extend(embedded.name_only(folder / name) for name in others)

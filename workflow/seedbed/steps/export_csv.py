"""The export_csv step: a run's points and episodes as CSV."""

from pathlib import Path

from seedbed.files import read_json
from seedbed.logs.points import Points
from seedbed.logs.tabular.csv_writer import write_progress, write_rows, write_scalars
from seedbed.plan.jobs import ExportCsv
from seedbed.results.layout import RUN_CSVS
from seedbed.store.reading import EpisodeTables


def export_csv(job: ExportCsv) -> None:
    """Writes the CSVs from what merge_events left."""
    layout, folder = job.layout, job.layout.run(job.key)
    with job.stamping() as files:
        write_csvs(folder, Points.load(layout.points(job.key)), read_json(layout.episodes(job.key)))
        files += [folder / name for name in RUN_CSVS if (folder / name).exists()]


def write_csvs(folder: Path, points: Points, episodes: EpisodeTables) -> None:
    """Writes scalars.csv, progress.csv, and a CSV for each table of episodes."""
    for name, rows in episodes.items():
        info = sorted({column for row in rows for column in row if column.startswith("info/")})
        write_rows(folder / f"{name}.csv", ["step", "return", "length", *info], rows)
    write_progress(folder / "progress.csv", points)
    write_scalars(folder / "scalars.csv", points)

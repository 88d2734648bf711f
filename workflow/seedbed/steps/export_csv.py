"""The export_csv step: a run's points and episodes as CSV."""

from collections.abc import Iterable
from pathlib import Path

from seedbed.console import warn
from seedbed.logs.blocks import BlockFile, PointFile
from seedbed.logs.csv_writer import write_progress, write_rows, write_scalars
from seedbed.logs.points import PointSource
from seedbed.logs.segments import EpisodeTables
from seedbed.plan.jobs import ExportCsv
from seedbed.results.layout import RUN_CSVS

_EPISODE_COLUMNS = ("step", "return", "length")


def export_csv(job: ExportCsv) -> None:
    """Writes the CSVs from what merge_events left."""
    layout, folder = job.layout, job.layout.run(job.key)
    with job.publishing() as staged:
        target = staged.layout.run(job.key)
        write_csvs(target, PointFile(layout.points(job.key)), BlockFile(layout.episodes(job.key)))
        staged.keep(folder / name for name in RUN_CSVS)  # A last copy's episodes cannot be written again.
        # If a declared output were missing, Snakemake would delete the others.
        for name in RUN_CSVS:
            if not (target / name).exists() and not (folder / name).is_file():
                warn(f"{folder / name}: is lost, and the store has no intact copy of it. It now has no rows.")
                write_rows(target / name, _EPISODE_COLUMNS, [])


def write_csvs(folder: Path, points: PointSource, episodes: Iterable[EpisodeTables]) -> None:
    """Writes a run's scalars.csv, progress.csv, episodes.csv and evaluations.csv.

    :param episodes: blocks of rows. They are read more than once, so an iterator will not do.
    """
    for name, info in _info_columns(episodes).items():
        rows = (row for block in episodes for row in block[name])
        write_rows(folder / f"{name}.csv", [*_EPISODE_COLUMNS, *info], rows)
    write_progress(folder / "progress.csv", points)
    write_scalars(folder / "scalars.csv", points)


def _info_columns(episodes: Iterable[EpisodeTables]) -> dict[str, list[str]]:
    """Those of each table. A key of `info` may first appear in the last episode."""
    columns: dict[str, set[str]] = {}
    for block in episodes:
        for name, rows in block.items():
            columns.setdefault(name, set()).update(*rows)
    return {name: sorted(each for each in found if each.startswith("info/")) for name, found in columns.items()}

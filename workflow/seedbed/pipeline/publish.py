"""The merge_events and export_csv steps, which fill a run's folder in the results."""

import sys
from pathlib import Path
from typing import Any

from seedbed.errors import UserError, some
from seedbed.files import copy_file, read_json, write_json
from seedbed.logs.discovery import MERGED_NAME
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import Points
from seedbed.logs.segments import read_episodes, read_segments
from seedbed.logs.tabular.csv_writer import write_progress, write_rows, write_scalars
from seedbed.pipeline.job import copying_output, print_error
from seedbed.pipeline.layout import RESULTS_FORMAT, RUN_CSVS, Layout
from seedbed.pipeline.train import require_result
from seedbed.store.run import MODEL_FILES, StoredRun

Tables = dict[str, list[dict[str, Any]]]


def merge_step(source_file: Path) -> None:
    source = read_json(source_file)
    folder = Layout(Path(source["folder"])).run(source["path"])
    run = StoredRun(Path(source["stored"])) if "stored" in source else None
    if run is None:
        from seedbed.pipeline.imported import read_imported

        points, attachments, episodes, record = read_imported(source)
        for warning in record["warnings"]:
            print(f"{source['path']}: {warning}", file=sys.stderr)
    else:
        result = require_result(run)
        points, attachments, warnings = read_segments(run.segments, result["logs"])
        episodes = read_episodes(run.segments, result["logs"])
        record = {key: value for key, value in result.items() if key not in ("logs", "latest_return", "format")}
        record |= {
            "fingerprint": run.fingerprint,
            "warnings": result["warnings"] + warnings,
            "spec": run.spec().to_dict(),
        }
    for name in (*MODEL_FILES, *RUN_CSVS):
        if run is not None and (run.folder / name).exists():
            copy_file(run.folder / name, folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    write_events(folder / MERGED_NAME, points, attachments)
    write_json(
        folder / "run.json",
        {"format": RESULTS_FORMAT} | {key: source[key] for key in ("env", "agent", "seed")} | record,
    )
    write_json(source_file.with_name("episodes.json"), episodes)
    # Event files hold 32-bit values, and an imported CSV may hold more.
    points.save(source_file.with_name("points.npz"))


def export_step(source_file: Path) -> None:
    source = read_json(source_file)
    folder = Layout(Path(source["folder"])).run(source["path"])
    write_csvs(
        folder, Points.load(source_file.with_name("points.npz")), read_json(source_file.with_name("episodes.json"))
    )


def batch_step(source_files: list[Path]) -> None:
    """Both steps for each run, with the logs that their own jobs would have. A run that fails stops no other."""
    failed = []
    for source_file in source_files:
        source = read_json(source_file)
        for name, step in (("merge_events", merge_step), ("export_csv", export_step)):
            log = Layout(Path(source["folder"])).run_logs(source["path"]) / f"{name}.log"
            log.unlink(missing_ok=True)
            with copying_output(log):
                try:
                    step(source_file)
                except Exception as error:
                    print_error(error)
                    failed.append(source["path"])
                    break
    if failed:
        raise UserError(f"{some(failed)} failed, as said above. The batch's other runs are done.")


def write_csvs(folder: Path, points: Points, episodes: Tables) -> None:
    for name, rows in episodes.items():
        info = sorted({column for row in rows for column in row if column.startswith("info/")})
        write_rows(folder / f"{name}.csv", ["step", "return", "length", *info], rows)
    write_progress(folder / "progress.csv", points)
    write_scalars(folder / "scalars.csv", points)

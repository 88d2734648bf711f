"""Importing large CSV and JSON Lines logs, beside the time that pandas takes to read them."""

import json
import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd

from common import in_new_process, measure, print_header, print_row, scratch, spread
from seedbed.logs.merge import merge_logs
from seedbed.logs.options import ReadOptions
from seedbed.logs.sources import read_logs
from seedbed.logs.tabular import table_logs  # noqa: F401  (so that its import is not timed)

COLUMNS = 20


def write_log(path: Path, cells: int) -> Path:
    """A step and 19 tags, with all the digits that Python prints."""
    rows = cells // COLUMNS
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, COLUMNS - 1))).add_prefix("train/tag_")
    frame.insert(0, "step", np.arange(rows) * 100)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in frame.to_dict("records")))
    return path


def pandas_seconds(path: str) -> float:
    started = time.process_time()
    pd.read_csv(path) if path.endswith(".csv") else pd.read_json(path, lines=True)
    return time.process_time() - started


def seedbed_seconds(path: str, cells: int) -> float:
    """From the file to the run's checked and merged points."""
    started = time.process_time()
    merged = merge_logs(read_logs([Path(path)], ReadOptions())[0])
    assert len(merged.points) == cells - cells // COLUMNS
    return time.process_time() - started


if __name__ == "__main__":
    print_header("Log", "Cells", "Seconds", "Against pandas", "Peak MB", "`seedbed export`: seconds, peak MB")
    with scratch() as root:
        for name, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl")):
            for cells in (500_000, 5_000_000):
                log = write_log(root / f"log.{suffix}", cells)
                pairs = [
                    (in_new_process(seedbed_seconds, log, cells), in_new_process(pandas_seconds, log)) for _ in "123"
                ]
                exported = measure("seedbed", "export", log, "-o", root / "out" / "all.csv")
                print_row(
                    name,
                    f"{cells:,}",
                    f"{statistics.median(ours.answer for ours, _ in pairs):.2f}",
                    spread([ours.answer / theirs.answer for ours, theirs in pairs]),
                    f"{max(ours.peak_mb for ours, _ in pairs):.0f}",
                    f"{exported.seconds:.1f}, {exported.peak_mb:.0f}",
                )

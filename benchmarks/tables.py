"""Importing large CSV and JSON Lines logs, beside the time that pandas takes to read them.

The log has 20 columns. Times are CPU times without imports, from the file to a run's checked and merged points. pandas'
`read_csv` and `read_json` only parse. The whole `export` command also writes each point as a line of CSV.
"""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

from common import in_new_process, measure, print_header, print_row, scratch, spread
from seedbed.importers.options import ReadOptions
from seedbed.importers.sources import read_logs
from seedbed.logs.merge import merge_logs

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
    print_header("5,000,000 cells", "Seconds", "Against pandas", "Against 500,000", "Peak MB", "`seedbed export`")
    with scratch() as root:
        for name, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl")):
            small, large = write_log(root / f"small.{suffix}", 500_000), write_log(root / f"large.{suffix}", 5_000_000)
            ours, against_pandas, against_small = [], [], []
            for _ in range(3):
                ours.append(in_new_process(seedbed_seconds, large, 5_000_000))
                against_small.append(ours[-1].answer / in_new_process(seedbed_seconds, small, 500_000).answer)
                against_pandas.append(ours[-1].answer / in_new_process(pandas_seconds, large).answer)
            exported = measure("seedbed", "export", large, "-o", root / "out" / "all.csv")
            print_row(
                name,
                spread([each.answer for each in ours], ".2f", ""),
                spread(against_pandas),
                spread(against_small),
                f"{max(each.peak_mb for each in ours):.0f}",
                f"{exported.seconds:.1f} s, {exported.peak_mb:.0f} MB",
            )

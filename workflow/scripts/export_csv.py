"""Writes a run's CSVs."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import ExportCsv
from seedbed.process.script import run_script, step_parser
from seedbed.steps.export_csv import export_csv

if __name__ == "__main__":
    run_script(step_parser(__doc__), ExportCsv, export_csv)

"""Writes a merged run as CSV."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.publish import export_step

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("source", type=Path, help="results/NAME/.work/runs/ENV/AGENT/seed-N/source.json")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        export_step(arguments.source)

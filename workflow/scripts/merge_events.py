"""Joins a run's log segments, or its imported files, into one event file."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.publish import merge_step

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("source", type=Path, help="results/NAME/.work/runs/ENV/AGENT/seed-N/source.json")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        merge_step(arguments.source)

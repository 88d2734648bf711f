"""Writes the tables across seeds."""

from pathlib import Path

from seedbed.pipeline.aggregate import aggregate_step
from seedbed.pipeline.job import reporting_errors, step_parser

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("plan", type=Path, help="results/NAME/.work/plan.json")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        aggregate_step(arguments.plan)

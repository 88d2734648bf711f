"""Builds each env and agent once, and writes down the first failure."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.precheck import run_checks

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("checks", type=Path)
    parser.add_argument("failure", type=Path)
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        run_checks(arguments.checks, arguments.failure)

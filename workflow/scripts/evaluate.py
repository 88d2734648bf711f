"""Scores a run's final model, and runs its env's tests."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.train import evaluate_step

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("requests", type=Path, help="results/NAME/.work/runs/ENV/AGENT/seed-N/requests.json")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        evaluate_step(arguments.requests)

"""Trains one stored run, from its newest checkpoint on."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.train import train_step

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("run", type=Path, help="results/.store/FINGERPRINT")
    parser.add_argument("--on-cluster", action="store_true", help="watch the time limit, and bound resubmissions")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        train_step(arguments.run, arguments.on_cluster)

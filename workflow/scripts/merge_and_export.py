"""Does the work of merge_events and export_csv for several runs."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.publish import batch_step

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("sources", type=Path, nargs="+", help="results/NAME/.work/runs/ENV/AGENT/seed-N/source.json")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        batch_step(arguments.sources)

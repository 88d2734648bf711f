"""Draws the figures."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.layout import Layout
from seedbed.pipeline.present import plot_step

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("folder", type=Path, help="results/NAME")
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        plot_step(Layout(arguments.folder), arguments.processes)

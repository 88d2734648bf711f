"""Writes report.html."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.layout import Layout
from seedbed.pipeline.present import report_step

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("folder", type=Path, help="results/NAME")
    parser.add_argument("videos", nargs="?", help="the video step's index, if there are videos")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        report_step(Layout(arguments.folder), with_videos=arguments.videos is not None)

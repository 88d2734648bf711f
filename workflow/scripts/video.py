"""Records each agent's median seed on each env, and each game's final pair."""

from pathlib import Path

from seedbed.pipeline.job import reporting_errors, step_parser
from seedbed.pipeline.layout import Layout
from seedbed.pipeline.videos import video_step

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("folder", type=Path, help="results/NAME")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        video_step(Layout(arguments.folder))

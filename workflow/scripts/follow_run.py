"""Passes a run's logs on to one of its trackers, while it trains."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.process.script import step_parser
from seedbed.trackers.follow import follow

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("--tracker", type=int, required=True, help="its place among the run's trackers")
    arguments = parser.parse_args()
    follow(arguments.input, arguments.tracker)

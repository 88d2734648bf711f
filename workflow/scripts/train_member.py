"""Trains one member of a game, against the mixture that the earlier rounds give."""

from pathlib import Path

from seedbed.pipeline.game_steps import member_step
from seedbed.pipeline.job import reporting_errors, step_parser

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("member", type=Path, help="results/NAME/.work/games/GAME/seed-N/round-R/member-SIDE-SLOT.json")
    parser.add_argument("--on-cluster", action="store_true", help="watch the time limit, and bound resubmissions")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        member_step(arguments.member, arguments.on_cluster)

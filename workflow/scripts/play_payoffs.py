"""Plays one batch of a round's new payoff cells."""

from pathlib import Path

from seedbed.pipeline.game_steps import payoffs_step
from seedbed.pipeline.job import reporting_errors, step_parser

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("batch", type=Path, help="results/NAME/.work/games/GAME/seed-N/round-R/payoffs-BATCH.json")
    parser.add_argument("--on-cluster", action="store_true", help="watch the time limit, and bound resubmissions")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        payoffs_step(arguments.batch, arguments.on_cluster)

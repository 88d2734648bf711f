"""Plays a share of the pairs that first meet after a round of a game."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import PlayPayoffs
from seedbed.process.script import run_script, step_parser
from seedbed.selfplay.steps.play_payoffs import play_payoffs

if __name__ == "__main__":
    run_script(step_parser(__doc__, on_cluster=True), PlayPayoffs, play_payoffs)

"""Writes a game's tables, members and curves."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import ExportGame
from seedbed.steps.export_game import export_game
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), ExportGame, export_game)

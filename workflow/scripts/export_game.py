"""Writes a game's tables, members and curves."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import ExportGame
from seedbed.process.script import run_script, step_parser
from seedbed.selfplay.steps.export_game import export_game

if __name__ == "__main__":
    run_script(step_parser(__doc__), ExportGame, export_game)

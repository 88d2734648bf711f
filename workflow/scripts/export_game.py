"""Writes a game's payoffs, mixtures, members and curves."""

from pathlib import Path

from seedbed.pipeline.game_export import export_game_step
from seedbed.pipeline.job import reporting_errors, step_parser

if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("game", type=Path, help="results/NAME/.work/games/GAME/seed-N")
    arguments = parser.parse_args()
    with reporting_errors(arguments.log):
        export_game_step(arguments.game)

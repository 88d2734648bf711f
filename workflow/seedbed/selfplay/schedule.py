"""Which members a game trains, and when. Parsing the Snakefile imports this, so it stays light."""

from dataclasses import dataclass
from typing import Any

from seedbed.names import folder_name

# A round's new payoff cells are split over this many jobs.
BATCHES = 2


@dataclass(frozen=True)
class Slot:
    """The place of one trained member."""

    round: int
    side: int
    index: int

    @property
    def file(self) -> str:
        return f"round-{self.round}/member-{self.side}-{self.index}.json"

    def name(self, game: dict[str, Any]) -> str:
        return f"round-{self.round}" + (f"-{self.index}" if game["population"] > 1 else "")


def live_path(game: dict[str, Any], slot: Slot) -> str:
    role = folder_name(game["roles"][slot.side]["name"])
    return f"{game['folder']}/live/games/{game['path']}/{role}/{slot.name(game)}"


def members_of_round(game: dict[str, Any], number: int) -> list[Slot]:
    """Round 0 trains the first members of a role that was given none."""
    return [
        Slot(number, side, index)
        for side, role in enumerate(game["roles"])
        if not role["fixed"] and (number > 0 or not role["initial"])
        for index in range(game["population"])
    ]

"""What an env of several players tells the vector env that unfolds it; see `TeamVecEnv`."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from gymnasium import Space

# The key of the `PlayerStep` in the `info` of each reset and step.
PLAYERS_KEY = "seedbed/rows"


class TeamLayout(NamedTuple):
    """The players in the order of their rows, and the spaces of one row."""

    players: list[str]
    observation_space: Space[Any]
    action_space: Space[Any]
    takes_turns: bool


class PlayerStep(NamedTuple):
    """A step or a reset, by row. Nobody copies it, so nobody may change it afterwards."""

    # What each player is to learn from.
    rewards: list[float]
    # The players whose episodes ended in this step: True for a true end, and False for a time limit.
    ends: dict[int, bool]
    # Whose actions the next step uses.
    to_move: list[bool]


@runtime_checkable
class HasPlayers(Protocol):
    """An env whose observations, actions and action masks have a row for each player.

    A row of the observation counts only if its player is to move, or has just ended.
    """

    def seedbed_layout(self) -> TeamLayout | None:
        """None if it has one player, and is an ordinary env."""

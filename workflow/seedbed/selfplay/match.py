"""A PettingZoo env whose players belong to two roles, and how its episodes are scored."""

from collections.abc import Callable
from typing import Any

import numpy as np

from seedbed.errors import UserError, truncated_list
from seedbed.runners.sb3.envs.teams.multi_player import MultiPlayerEnv
from seedbed.selfplay.roles import assign_players


class Match(MultiPlayerEnv):
    """Plays episodes of a game between its two roles, and scores them.

    `roles` are in the config's order, and `win` says how an episode is scored for the first.
    Checkpoints hold this class's attributes by name, and may lack those that have a default here.
    """

    key = "env"
    # The players of each role, unless each role is the name of its one player.
    teams: dict[str, list[str]] | None = None

    def __init__(
        self,
        env: Any,
        kwargs: dict[str, Any],
        roles: list[str],
        win: str | Callable[..., float] | None,
        team_return: str = "mean",
    ) -> None:
        super().__init__(env, kwargs, team_return)
        self.roles = roles
        self.win = win
        teams = assign_players(roles, list(self.agents))
        if any(players != [role] for role, players in teams.items()):
            self.teams = teams

    @property
    def players(self) -> list[str]:
        return [player for role in self.roles for player in self.players_of(role)]

    def players_of(self, role: str) -> list[str]:
        """In the env's order."""
        return self.teams[role] if self.teams else [role]

    def role_return(self, role: str) -> float:
        return self.return_of(self.players_of(role))

    def payoff(self) -> float:
        """The first role's payoff, for an episode that has ended."""
        role_returns = {role: self.role_return(role) for role in self.roles}
        first_return, second_return = role_returns.values()
        terminated = self.is_terminated()
        if self.win is None:
            return first_return
        if callable(self.win):
            returns = self.returns | role_returns
            end = {"returns": returns, "infos": self.infos, "terminated": terminated, "truncated": not terminated}
            return float(self.win(end))
        if self.win.startswith("info."):
            return self._last_info(self.win.removeprefix("info."))
        if self.win == "terminated":
            return float(terminated)
        if self.win == "truncated":
            return float(not terminated)
        # The higher return wins, and a draw counts as half.
        return float((np.sign(first_return - second_return) + 1) / 2)

    def _last_info(self, key: str) -> float:
        """The mean over those of the first role's players who have appeared."""
        players = self.players_of(self.roles[0])
        values = []
        for player in [player for player in players if player in self.returns] or players:
            info = self.infos[player]
            if key not in info:
                raise UserError(
                    f"payoff.win: {player}'s last info has no {key}, only: {truncated_list(info) or 'nothing'}."
                )
            values.append(float(info[key]))
        return sum(values) / len(values)

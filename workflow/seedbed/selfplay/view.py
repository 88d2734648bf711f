"""A game as a Gymnasium env for one role."""

from typing import Any

from seedbed.runners.sb3.envs.teams.view import View
from seedbed.selfplay.match import Match
from seedbed.selfplay.players import MixturePolicy


class RoleView(View):
    """A game as one role sees it, against an opponent that is drawn from `opponents` at each episode.

    With a `win` rule, the last info holds `win`. Stored specs name this class and its arguments, and checkpoints
    its attributes, so none of them may change.
    """

    match: Match

    def __init__(self, game: dict[str, Any], role: str, opponents: list[dict[str, Any]], deterministic: bool) -> None:
        match = Match(**game)
        self.role = role
        [self.other] = [name for name in match.roles if name != role]
        self.members = [(each["policy"], each["weight"]) for each in opponents]
        super().__init__(match, MixturePolicy(match, self.other, self.members, deterministic))

    @property
    def players(self) -> list[str]:
        return self.match.players_of(self.role)

    def outcome(self) -> dict[str, Any]:
        if self.match.win is None:
            return {}
        payoff = self.match.payoff()
        return {"win": payoff if self.role == self.match.roles[0] else 1 - payoff}

    def seedbed_constants(self) -> dict[str, Any]:
        """The opponents, which checkpoints only name, since their files may lie elsewhere by the time of a resume."""
        opponents = {f"opponents.{index}": policy for index, (policy, _) in enumerate(self.members)}
        return super().seedbed_constants() | opponents

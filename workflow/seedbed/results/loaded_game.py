"""What `seedbed.load(...).game(...)` gives."""

from pathlib import Path
from typing import Any

from seedbed.errors import UserError, suggest
from seedbed.records import read_record
from seedbed.results.layout import GAME_RECORD, RESULTS_FORMAT
from seedbed.results.own_code import OwnCode
from seedbed.results.record import GameRecord, WeightedMember
from seedbed.results.tables import read_table
from seedbed.selfplay.game import Policy
from seedbed.selfplay.match import Match
from seedbed.selfplay.payoffs import play_cell
from seedbed.selfplay.players import MixturePolicy
from seedbed.usercode.importing import materialise


class LoadedGame:
    """One seed of a game. `payoff`, `mixtures` and `rounds` are its tables, and `roles` names its two roles."""

    def __init__(self, results: Path, folder: Path) -> None:
        self._folder = folder
        self._record = read_record(folder / GAME_RECORD, GameRecord, RESULTS_FORMAT)
        self._code = OwnCode(results, self._record.code)
        self.roles: list[str] = self._record.match["roles"]
        self.payoff = read_table(folder / "payoff.csv")
        self.mixtures = read_table(folder / "mixtures.csv")
        self.rounds = read_table(folder / "rounds.csv")

    def _match(self, **kwargs: Any) -> Match:
        with self._code.in_use():
            arguments = materialise(self._record.match)
            arguments["kwargs"] |= kwargs
            match = Match(**arguments)
        self._code.keep_in_use_for(match.env, "reset", "step")
        return match

    def env(self, **kwargs: Any) -> Any:
        """Makes a new env of the game.

        :param kwargs: arguments of the env, which override the config's.
        :return: the PettingZoo env.
        """
        return self._match(**kwargs).env

    def players(self, role: str) -> list[str]:
        """The env's players that one of `roles` has."""
        self._require_role(role)
        return self._match().players_of(role)

    def _require_role(self, role: str) -> None:
        if role not in self.roles:
            raise UserError(f"The game has no role {role}. {suggest(role, self.roles)}")

    def policy(self, role: str, member: str | None = None) -> MixturePolicy:
        """Loads what plays a role.

        :param role: one of `roles`.
        :param member: a member's name, or "random". None stands for the role's final mixture.
        :return: a policy with `reset` and `act`.
        """
        self._require_role(role)
        known = {each.name: each for each in [WeightedMember("random", 0.0, {}), *self._record.members[role]]}
        if member is None:
            mixture = [(self._playable(each), each.weight) for each in known.values() if each.weight]
        elif member in known:
            mixture = [(self._playable(known[member]), 1.0)]
        else:
            raise UserError(f"{role} has no member {member}. {suggest(str(member), known)}")
        policy = MixturePolicy(self._match(), role, mixture, self._record.deterministic)
        self._code.keep_in_use_for(policy, "reset", "act")
        return policy

    def _playable(self, member: WeightedMember) -> Policy:
        with self._code.in_use():
            policy = materialise(member.policy)
        if "model" in policy:
            policy["model"]["path"] = str(self._folder.resolve() / policy["model"]["path"])
        return policy

    def play(
        self, first: MixturePolicy, second: MixturePolicy, episodes: int = 100, seed: int = 0
    ) -> tuple[float, float]:
        """Plays two policies against each other, on episodes that no payoff cell used.

        :param first: a policy of the first of `roles`.
        :param second: a policy of the second.
        :param episodes: how many are played. The standard error needs two.
        :param seed: chooses the episodes, and the members that a mixture draws for them.
        :return: the first role's mean payoff, and its standard error.
        """
        with self._code.in_use():
            cell = play_cell(self._match(), [first, second], episodes, -1 - seed)
        return cell.payoff, cell.stderr

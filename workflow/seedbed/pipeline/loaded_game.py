"""What `seedbed.load(...).game(...)` gives."""

from pathlib import Path
from typing import Any

from seedbed.errors import UserError, suggest
from seedbed.files import read_json, require_format
from seedbed.pipeline.layout import RESULTS_FORMAT
from seedbed.pipeline.results import read_table
from seedbed.selfplay.match import Match
from seedbed.selfplay.payoffs import play_cell
from seedbed.selfplay.players import MixturePolicy
from seedbed.training.importing import materialise


class LoadedGame:
    """One seed of a game. `payoff`, `mixtures` and `rounds` are its tables, and `roles` its two players."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, read_json(folder / "game.json")
        require_format(folder / "game.json", self._record.get("format"), RESULTS_FORMAT)
        self.roles: list[str] = self._record["match"]["roles"]
        self.payoff, self.mixtures, self.rounds = (
            read_table(folder / f"{t}.csv") for t in ("payoff", "mixtures", "rounds")
        )

    def _match(self, **kwargs: Any) -> Match:
        arguments = materialise(self._record["match"])
        return Match(**arguments | {"kwargs": arguments["kwargs"] | kwargs})

    def env(self, **kwargs: Any) -> Any:
        """A new PettingZoo env of the game, with any further arguments."""
        return self._match(**kwargs).env

    def policy(self, role: str, member: str | None = None) -> MixturePolicy:
        """The role's final mixture; or one member by name; or `random`."""
        if role not in self.roles:
            raise UserError(f"The game has no role {role}. {suggest(role, self.roles)}")
        known: dict[str, Any] = {"random": {"policy": {}, "weight": 0.0}} | {
            each["name"]: each for each in self._record["members"][role]
        }
        if member not in (None, *known):
            raise UserError(f"{role} has no member {member}. {suggest(str(member), known)}")
        weights = {member: 1.0} if member else {name: each["weight"] for name, each in known.items() if each["weight"]}
        policies = {name: materialise(known[name]["policy"]) for name in weights}
        for policy in policies.values():
            if "model" in policy:
                policy["model"]["path"] = str(self._folder.resolve() / policy["model"]["path"])
        members = [(policies[name], weight) for name, weight in weights.items()]
        return MixturePolicy(self._match(), role, members, self._record["deterministic"])

    def play(
        self, first: MixturePolicy, second: MixturePolicy, episodes: int = 100, seed: int = 0
    ) -> tuple[float, float]:
        """The first role's mean payoff and its standard error, on episodes that no payoff cell used."""
        cell = play_cell(self._match(), [first, second], episodes, -1 - seed)
        return cell["payoff"], cell["stderr"]

"""The results of games: each seed's, and all seeds of a game together."""

from dataclasses import dataclass

import pandas as pd

from seedbed.stats.grouping import grouped
from seedbed.stats.runs.run_data import RunData


@dataclass
class GameSeed:
    """One seed of a game, as far as it has been exported."""

    name: str
    seed: int
    method: str
    # What a payoff is: "return" or "win rate".
    measure: str
    finished: bool
    warnings: list[str]
    payoff: pd.DataFrame
    mixtures: pd.DataFrame
    rounds: pd.DataFrame
    # Both roles in order, each as a run whose env is the game and whose agent is the role.
    roles: list[RunData]


@dataclass
class GameFindings:
    """The tables of one game's seeds, joined, with a `seed` column."""

    roles: list[str]
    measure: str
    method: str
    payoff: pd.DataFrame
    mixtures: pd.DataFrame
    rounds: pd.DataFrame

    @property
    def first_role(self) -> str:
        """The role whose payoff the tables hold. It plays the rows."""
        return self.roles[0]

    @property
    def second_role(self) -> str:
        """The role that plays the columns."""
        return self.roles[1]


def join_seeds(game_seeds: list[GameSeed]) -> dict[str, GameFindings]:
    """Each game's findings, by its name."""
    seeds_by_game = grouped((game.name, game) for game in game_seeds)
    return {name: _joined(seeds) for name, seeds in seeds_by_game.items()}


def _joined(seeds: list[GameSeed]) -> GameFindings:
    last = seeds[-1]
    return GameFindings(
        roles=[role.agent for role in last.roles],
        measure=last.measure,
        method=last.method,
        payoff=pd.concat([game.payoff.assign(seed=game.seed) for game in seeds], ignore_index=True),
        mixtures=pd.concat([game.mixtures.assign(seed=game.seed) for game in seeds], ignore_index=True),
        rounds=pd.concat([game.rounds.assign(seed=game.seed) for game in seeds], ignore_index=True),
    )


def runs_by_role(game_seeds: list[GameSeed]) -> list[list[RunData]]:
    """For each role of each game, a run for each seed."""
    runs = grouped(((game.name, run.agent), run) for game in game_seeds for run in game.roles)
    return list(runs.values())

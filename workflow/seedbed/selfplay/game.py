"""The settings of one seed of a game, and which members it trains. Planning imports this, so it stays light."""

import math
from dataclasses import dataclass
from typing import Any

from msgspec import field

from seedbed.config.fingerprint import digest
from seedbed.records import Record, as_plain
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.run import RunOptions
from seedbed.usercode.present import hash_of_modules

# How a member acts, as it stands in specs: {} for random play, {"scripted": ...} or {"model": ...}.
Policy = dict[str, Any]


def model_policy(reference: Policy, spec: Sb3Spec) -> Policy:
    """A saved model as a member, with what it needs to see as it did in training.

    :param reference: `{"model": ...}`, which names its files.
    :param spec: its role's.
    """
    policy = dict(reference)
    if spec.frame_stack > 1:
        policy["frame_stack"] = spec.frame_stack
    if spec.team_ids:
        policy["ids"] = True
    return policy


class PayoffCell(Record, frozen=True):
    """How two members did against each other, seen from the first role."""

    payoff: float
    stderr: float
    episodes: int
    # The lowest and the highest sum of both roles' returns, which are equal in a zero-sum game.
    summed_returns: list[float]
    # The mean of that sum.
    mean_summed_return: float | None = None

    def second_return(self) -> float:
        """The second role's mean return, where the payoff is the first one's. NaN if the cell does not tell."""
        lowest, highest = self.summed_returns
        if self.mean_summed_return is not None:
            return self.mean_summed_return - self.payoff
        if math.isclose(lowest, highest, rel_tol=1e-6, abs_tol=1e-6):
            return lowest - self.payoff
        return math.nan


class InitialMember(Record, frozen=True):
    name: str
    policy: Policy


class Role(Record, frozen=True):
    name: str
    fixed: bool
    warm_start: float
    initial: list[InitialMember]
    # Each member's spec is this one with its own seed, opponents and starting weights.
    spec: Sb3Spec
    options: RunOptions
    # The hash of each module that each import path leads to, where a member's hash leaves out opponents it never meets.
    import_closures: dict[str, dict[str, str]] = field(name="reach", default_factory=dict)

    def code_hash_of(self, member: Sb3Spec) -> str | None:
        if not self.import_closures:
            return self.spec.code_hash
        modules = [self.import_closures.get(path, {}) for path in member.import_paths()]
        return hash_of_modules({name: found for each in modules for name, found in each.items()})


@dataclass(frozen=True)
class Seat:
    """The place of one trained member. Side 0 is the first role, whose members are the payoff's rows."""

    round: int
    side: int
    # Its number within a population.
    index: int


class Game(Record, frozen=True):
    """One seed of a game."""

    name: str
    seed: int
    # The arguments of Match, as they stand in the members' specs.
    match: dict[str, Any]
    roles: list[Role]
    method: str
    population: int
    episodes: int
    deterministic: bool

    def settings_digest(self) -> str:
        """Names all that decides the game's members and payoffs."""
        roles = [
            [role.name, role.fixed, role.warm_start, as_plain(role.initial), role.spec.to_dict()] for role in self.roles
        ]
        return digest([self.seed, self.match, roles, self.method, self.population, self.episodes, self.deterministic])

    def seats(self, number: int) -> list[Seat]:
        """The members that a round trains. Round 0 trains the first members of a role that was given none."""
        return [
            Seat(number, side, index)
            for side, role in enumerate(self.roles)
            if not role.fixed and (number > 0 or not role.initial)
            for index in range(self.population)
        ]

    def member_name(self, seat: Seat) -> str:
        """A trained member's name within its role."""
        if self.population > 1:
            return f"round-{seat.round}-{seat.index}"
        return f"round-{seat.round}"

    def member_seed(self, seat: Seat) -> int:
        """The seed of the run that trains a member."""
        return int(digest([self.seed, seat.round, seat.side, seat.index]), 16) % 2**30

"""The rounds of a game so far, and what the method makes of them: opponents, starting weights and mixtures."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from seedbed.config.fingerprint import digest
from seedbed.records import Record, read_record
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.game import Game, PayoffCell, Policy, Seat

ROWS, COLUMNS = 0, 1


@dataclass(frozen=True)
class Member:
    name: str
    round: int
    policy: Policy


Mixture = list[tuple[Member, float]]
Pair = tuple[Member, Member]


class MemberAssignment(Record, frozen=True):
    """What a new member trains against and starts from, by the names of earlier members."""

    # The chance of meeting each. Empty stands for random play.
    opponents: dict[str, float]
    start: str | None


class History:
    """A game's members so far, and the payoffs between them that the store holds."""

    def __init__(self, game: Game, store: Path) -> None:
        self.game = game
        self.store = store
        # The policy of each member that has been trained.
        self.trained: dict[Seat, Policy] = {}
        self._cells: dict[tuple[str, str], PayoffCell] = {}

    def _added(self, side: int, number: int) -> list[Member]:
        """The members that a role gained in a round."""
        seats = [seat for seat in self.game.seats(number) if seat.side == side]
        if number == 0 and not seats:
            return [Member(each.name, 0, each.policy) for each in self.game.roles[side].initial]
        return [Member(self.game.member_name(seat), number, self.trained[seat]) for seat in seats]

    def pool(self, side: int, number: int) -> list[Member]:
        """All of a role's members after a round."""
        return [member for earlier in range(number + 1) for member in self._added(side, earlier)]

    def latest(self, side: int, number: int) -> list[Member]:
        """The members that a role gained in a round, or those that it keeps if it is fixed."""
        return self._added(side, number) or self._added(side, 0)

    def new_pairs(self, number: int) -> list[Pair]:
        """The rows and columns that first meet after a round."""
        rows, columns = self._players(ROWS, number), self._players(COLUMNS, number)
        return [(row, column) for row in rows for column in columns if number in (row.round, column.round)]

    def _players(self, side: int, number: int) -> list[Member]:
        pool = self.pool(side, number)
        # A population's matrix grows with the square of its size, so only neighbouring rounds meet there.
        if self.game.method == "population" and not self.game.roles[side].fixed:
            return [member for member in pool if member.round >= number - 1]
        return pool

    def cell_file(self, row: Member, column: Member) -> Path:
        """Where the store keeps a pair's payoff, so that each is played once."""
        game = self.game
        specs = [role.spec.to_dict() for role in game.roles]
        code = [[spec.get(key) for key in ("code_hash", "code_version", "depends_on")] for spec in specs]
        key = digest([[row.policy, column.policy], code, game.match, game.episodes, game.deterministic, game.seed])
        return self.store / "payoffs" / f"{key}.json"

    def are_played(self, pairs: list[Pair]) -> bool:
        """Whether the store has the payoffs of all these pairs."""
        return all(self.cell_file(row, column).exists() for row, column in pairs)

    def cell(self, row: Member, column: Member) -> PayoffCell:
        """The payoff of a pair that has been played."""
        if (row.name, column.name) not in self._cells:
            self._cells[row.name, column.name] = read_record(self.cell_file(row, column), PayoffCell)
        return self._cells[row.name, column.name]

    def mixtures(self, number: int) -> list[Mixture]:
        """Each role's weights over its whole pool, after a round."""
        rows, columns = self.pool(ROWS, number), self.pool(COLUMNS, number)
        if self.game.method != "nash":
            return [_equally(rows, self.latest(ROWS, number)), _equally(columns, self.latest(COLUMNS, number))]
        # Imported late, since NumPy reads the limit on its threads once, and SciPy takes a second.
        import numpy as np

        from seedbed.selfplay.solver import solve

        row_weights, column_weights, _ = solve(np.array([[self.cell(r, c).payoff for c in columns] for r in rows]))
        return [
            list(zip(rows, row_weights.tolist(), strict=True)),
            list(zip(columns, column_weights.tolist(), strict=True)),
        ]

    def payoff(self, rows: Mixture, columns: Mixture) -> float:
        """The expected payoff between two mixtures."""
        return sum(p * q * self.cell(row, column).payoff for row, p in rows if p for column, q in columns if q)

    def _second_payoff(self, rows: Mixture, columns: Mixture) -> float:
        """What the second role plays for: its own return, or with `win` the first one's losses."""
        if self.game.match["win"] is not None:
            return -self.payoff(rows, columns)
        return sum(p * q * self.cell(row, column).second_return() for row, p in rows if p for column, q in columns if q)

    def exploitability(self, number: int) -> float | None:
        """The mean of what a round's two responses gain, each in its own payoff, against the mixtures before."""
        if number == 0:
            return None
        rows, columns = self.mixtures(number - 1)
        first, second = self.payoff(rows, columns), self._second_payoff(rows, columns)
        row_gains = [self.payoff([(member, 1.0)], columns) - first for member in self.latest(ROWS, number)]
        column_gains = [self._second_payoff(rows, [(member, 1.0)]) - second for member in self.latest(COLUMNS, number)]
        if any(map(math.isnan, column_gains)):
            return None
        return (max(0.0, *row_gains) + max(0.0, *column_gains)) / 2

    def assign(self, seat: Seat) -> MemberAssignment:
        """Chooses a new member's opponents and starting weights, from the rounds before its own."""
        other = 1 - seat.side
        if seat.round == 0:
            given = self.game.roles[other].initial
            return MemberAssignment({member.name: 1 / len(given) for member in given}, start=None)
        mixtures = self.mixtures(seat.round - 1)
        opponents = {member.name: weight for member, weight in mixtures[other] if weight}
        return MemberAssignment(opponents, self._start(seat, mixtures[seat.side]))

    def _start(self, seat: Seat, own_mixture: Mixture) -> str | None:
        if self.game.method != "nash":
            latest = self.latest(seat.side, seat.round - 1)
            return latest[seat.index % len(latest)].name
        import numpy as np

        generator = np.random.default_rng(self.game.member_seed(seat))
        if generator.random() >= self.game.roles[seat.side].warm_start:
            return None
        members, weights = zip(*own_mixture, strict=True)
        return members[generator.choice(len(members), p=weights)].name

    def _policies_before(self, side: int, number: int) -> dict[str, Policy]:
        if number == 0:
            return {member.name: member.policy for member in self.game.roles[side].initial}
        return {member.name: member.policy for member in self.pool(side, number - 1)}

    def start_policy(self, seat: Seat, assignment: MemberAssignment) -> Policy:
        """The policy that a member starts from."""
        if assignment.start is None:
            return {}
        return self._policies_before(seat.side, seat.round)[assignment.start]

    def spec(self, seat: Seat, assignment: MemberAssignment) -> Sb3Spec:
        """The run that trains a member."""
        policies = self._policies_before(1 - seat.side, seat.round)
        opponents = [(policies[name], weight) for name, weight in assignment.opponents.items()] or [({}, 1.0)]
        start = self.start_policy(seat, assignment)
        role = self.game.roles[seat.side]
        spec = member_spec(role.spec, opponents, start, self.game.member_seed(seat))
        return replace(spec, code_hash=role.code_hash_of(spec))


def _equally(pool: list[Member], chosen: list[Member]) -> Mixture:
    return [(member, 1 / len(chosen) if member in chosen else 0.0) for member in pool]


def member_spec(role_spec: Sb3Spec, opponents: list[tuple[Policy, float]], start: Policy, seed: int) -> Sb3Spec:
    """Makes a member's spec from its role's.

    :param opponents: each with the probability that an episode is played against it.
    :param start: the policy whose weights it starts from, if that is a model.
    """
    facing = [{"policy": policy, "weight": round(weight, 9)} for policy, weight in opponents]
    init_from = None
    if "model" in start:
        init_from = {"member": start["model"], "member_normalize": start.get("normalize")}
    return replace(role_spec, seed=seed, env_kwargs=role_spec.env_kwargs | {"opponents": facing}, init_from=init_from)

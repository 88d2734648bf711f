"""A game as rounds of decisions and slots."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedbed.plan.decisions import Round, RunAssignment, Slot
from seedbed.records import Record, as_plain, from_plain
from seedbed.results.layout import Layout, game_key
from seedbed.results.record import GameRecord, read_game_record
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.game import Game, Seat, model_policy
from seedbed.selfplay.history import History, MemberAssignment, Pair
from seedbed.status import Status

# A round's new payoff cells are split over this many jobs.
PAYOFF_SHARES = 2


class PlannedGame(Record, frozen=True, tag=True):
    """One seed of a game, and the Decider of its members."""

    game: Game
    # The number of the last round. No decision reads it, so raising it trains only the new rounds.
    rounds: int
    store: str

    @property
    def key(self) -> str:
        """The game's place below `games/`."""
        return game_key(self.game.name, self.game.seed)

    @property
    def title(self) -> str:
        return f"{self.game.name}, seed {self.game.seed}"

    @property
    def last_round(self) -> int:
        return self.rounds

    def is_over(self, rounds: list[Round]) -> bool:
        return False

    def settings_digest(self) -> str:
        return self.game.settings_digest()

    def slot_name(self, seat: Seat) -> str:
        return f"{self.game.roles[seat.side].name}/{self.game.member_name(seat)}"

    def slots(self, folder: Path, number: int) -> list[Slot]:
        slots = []
        for seat in self.game.seats(number):
            role, name = self.game.roles[seat.side], self.slot_name(seat)
            options = replace(role.options, label=f"{self.game.name}/seed-{self.game.seed}/{name}")
            live = Layout(folder).live_member(self.key, role.name, self.game.member_name(seat))
            slots.append(Slot(name, options, live))
        return slots

    @property
    def decides_by_payoffs(self) -> bool:
        return self.game.method == "nash"

    def evidence(self, folder: Path, rounds: list[Round]) -> list[Any] | None:
        if not rounds:
            return []
        if not rounds[-1].has_ended():
            return None
        if not self.decides_by_payoffs:
            return [rounds[-1].outcomes(), []]
        history = self.history(rounds)
        pairs = history.new_pairs(rounds[-1].number)
        if not history.are_played(pairs):
            return None
        return [rounds[-1].outcomes(), [history.cell(row, column).payoff for row, column in pairs]]

    def decide(self, earlier: list[Round]) -> Any:
        history = self.history(earlier)
        return {self.slot_name(seat): as_plain(history.assign(seat)) for seat in self.game.seats(len(earlier))}

    def fill(self, folder: Path, earlier: list[Round], choice: Any) -> dict[str, RunAssignment]:
        history = self.history(earlier)
        return {
            self.slot_name(seat): RunAssignment(history.spec(seat, self._assignment(choice, seat)))
            for seat in self.game.seats(len(earlier))
        }

    def _assignment(self, choice: Any, seat: Seat) -> MemberAssignment:
        return from_plain(choice[self.slot_name(seat)], MemberAssignment)

    def history(self, rounds: list[Round]) -> History:
        """The members of these rounds, all of which must have ended."""
        history = History(self.game, Path(self.store))
        for each in rounds:
            for seat in self.game.seats(each.number):
                filled = each.filled[self.slot_name(seat)]
                if filled.result.status == Status.DIVERGED:
                    policy = history.start_policy(seat, self._assignment(each.choice, seat))
                else:
                    policy = model_policy({"model": as_plain(filled.reference())}, Sb3Spec.of(filled.spec))
                history.trained[seat] = policy
        return history

    def complete_rounds(self, known: list[Round]) -> list[Round]:
        """The first of these rounds, as far as their members have ended and their payoffs are played."""
        ended = [each for each in known if each.has_ended()]
        history = self.history(ended)
        for each in ended:
            if not history.are_played(history.new_pairs(each.number)):
                return ended[: each.number]
        return ended

    def unplayed_shares(self, known: list[Round], number: int) -> list[int]:
        """The shares of a round's pairs that may have yet to be played."""
        if number < len(known) and known[number].has_ended():
            history, shares = self.history(known[: number + 1]), range(PAYOFF_SHARES)
            return [each for each in shares if not history.are_played(payoff_share(history, number, each))]
        # The number of pairs does not depend on the members' policies.
        history = History(self.game, Path(self.store))
        history.trained = defaultdict(dict)
        return list(range(min(PAYOFF_SHARES, len(history.new_pairs(number)))))

    def published_record(self, layout: Layout) -> GameRecord | None:
        """The record in the game's folder, if that game was played with these settings."""
        record = read_game_record(layout.game(self.key))
        return record if record and record.settings == self.settings_digest() else None

    def is_published(self, layout: Layout) -> bool:
        """Whether the game's folder holds all of its rounds."""
        record = self.published_record(layout)
        return record is not None and record.rounds == self.rounds


def payoff_share(history: History, number: int, share: int) -> list[Pair]:
    """The pairs of a round that one of its payoff jobs plays."""
    return history.new_pairs(number)[share::PAYOFF_SHARES]

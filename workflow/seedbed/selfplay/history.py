"""The rounds of a game so far, and what the method makes of them: opponents, starting weights and mixtures."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.config.spec import RunSpec
from seedbed.files import read_json
from seedbed.selfplay.schedule import BATCHES, Slot, members_of_round
from seedbed.store.fingerprint import digest, with_code_hash

# How a member acts, as plain data: {} for random play, {"scripted": ...} or {"model": ..., "normalize": ...}.
Policy = dict[str, Any]


@dataclass(frozen=True)
class Member:
    name: str
    round: int
    policy: Policy


Mixture = list[tuple[Member, float]]


class History:
    """Reads the files that the jobs of earlier rounds wrote. Side 0 is the rows, and side 1 the columns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.game = read_json(folder / "game.json")
        self._files: dict[str, Any] = {}

    def read(self, name: str) -> Any:
        if name not in self._files:
            self._files[name] = read_json(self.folder / name)
        return self._files[name]

    def slots(self, side: int, number: int) -> list[Slot]:
        return [slot for slot in members_of_round(self.game, number) if slot.side == side]

    def _added(self, side: int, number: int) -> list[Member]:
        initial = [Member(each["name"], 0, each["policy"]) for each in self.game["roles"][side]["initial"]]
        trained = [
            Member(slot.name(self.game), number, self.read(slot.file)["policy"]) for slot in self.slots(side, number)
        ]
        return trained or initial * (number == 0)

    def pool(self, side: int, number: int) -> list[Member]:
        return [member for earlier in range(number + 1) for member in self._added(side, earlier)]

    def latest(self, side: int, number: int) -> list[Member]:
        return self._added(side, number) or self._added(side, 0)

    def new_cells(self, number: int) -> list[tuple[Member, Member]]:
        """A population's matrix grows with the square of its size, so only neighbouring rounds meet there."""

        def players(side: int) -> list[Member]:
            pool = self.pool(side, number)
            recent = self.game["method"] == "population" and not self.game["roles"][side]["fixed"]
            return [member for member in pool if member.round >= number - 1] if recent else pool

        return [(row, column) for row in players(0) for column in players(1) if number in (row.round, column.round)]

    def cells(self, number: int) -> dict[tuple[str, str], dict[str, Any]]:
        files = (f"round-{earlier}/payoffs-{batch}.json" for earlier in range(number + 1) for batch in range(BATCHES))
        return {(cell["row"], cell["column"]): cell for file in files for cell in self.read(file)}

    def mixtures(self, number: int) -> tuple[Mixture, Mixture]:
        """Each over its role's whole pool, after that round."""
        pools = self.pool(0, number), self.pool(1, number)
        weights: list[Any]
        if self.game["method"] == "nash":
            from seedbed.selfplay.solver import solve

            cells = self.cells(number)
            weights = list(solve(np.array([[cells[r.name, c.name]["payoff"] for c in pools[1]] for r in pools[0]]))[:2])
        else:
            latest = self.latest(0, number), self.latest(1, number)
            weights = [[(member in latest[side]) / len(latest[side]) for member in pools[side]] for side in (0, 1)]
        rows, columns = (list(zip(pools[side], map(float, weights[side]), strict=True)) for side in (0, 1))
        return rows, columns

    def measures(self, number: int) -> dict[str, float | None]:
        """The round's value, and half of what its responses gain against the mixtures of the round before."""
        cells = self.cells(number)

        def payoff(rows: Mixture, columns: Mixture) -> float:
            return sum(p * q * cells[r.name, c.name]["payoff"] for r, p in rows if p for c, q in columns if q)

        estimate = None
        if number > 0:
            rows, columns = self.mixtures(number - 1)
            before = payoff(rows, columns)
            best_row = max(payoff([(member, 1.0)], columns) for member in self.latest(0, number))
            best_column = min(payoff(rows, [(member, 1.0)]) for member in self.latest(1, number))
            estimate = (max(best_row - before, 0.0) + max(before - best_column, 0.0)) / 2
        return {"round": number, "value": payoff(*self.mixtures(number)), "exploitability_estimate": estimate}

    def assignment(self, slot: Slot) -> tuple[RunSpec, Policy]:
        """The run that trains a member, and the policy that it starts from."""
        role, other = self.game["roles"][slot.side], 1 - slot.side
        seed = int(digest([self.game["seed"], slot.round, slot.side, slot.index]), 16) % 2**30
        start: Policy = {}
        if slot.round == 0:
            given = [each["policy"] for each in self.game["roles"][other]["initial"]] or [{}]
            opponents = [(policy, 1 / len(given)) for policy in given]
        else:
            mixtures = self.mixtures(slot.round - 1)
            opponents = [(member.policy, weight) for member, weight in mixtures[other] if weight]
            generator, own = np.random.default_rng(seed), self.latest(slot.side, slot.round - 1)
            if self.game["method"] != "nash":
                start = own[slot.index % len(own)].policy
            elif generator.random() < role["warm_start"]:
                members, weights = zip(*mixtures[slot.side], strict=True)
                start = members[generator.choice(len(members), p=weights)].policy
        return with_code_hash(member_spec(RunSpec(**role["spec"]), opponents, start, seed)), start


def member_spec(role_spec: RunSpec, opponents: list[tuple[Policy, float]], start: Policy, seed: int) -> RunSpec:
    """A member's files stand in the spec by their hashes, so equal histories give equal fingerprints."""
    facing = {"opponents": [{"policy": policy, "weight": round(weight, 9)} for policy, weight in opponents]}
    init_from = {"member": start["model"], "member_normalize": start.get("normalize")} if "model" in start else None
    return replace(role_spec, seed=seed, env_kwargs=role_spec.env_kwargs | facing, init_from=init_from)

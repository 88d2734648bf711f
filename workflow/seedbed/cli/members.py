"""The trained members of published games, and what a game's folder and the store hold of each."""

from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from seedbed.config.spec import RunSpec
from seedbed.console import warn
from seedbed.errors import UserError
from seedbed.logs.points import Points
from seedbed.plan.plan import Plan
from seedbed.results.layout import member_file, role_folder
from seedbed.results.record import GameRecord, MemberRecord, read_game_record
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.smoke_test.comparing import published_points
from seedbed.store.run import StoredRun


@dataclass(frozen=True)
class PublishedMember:
    """One trained member of the game whose results are in `folder`."""

    folder: Path
    game: GameRecord
    record: MemberRecord
    stored: StoredRun

    @property
    def label(self) -> str:
        return f"{self.game.name}/seed-{self.game.seed}/{self.record.role}/{self.record.member}"

    @property
    def model_file(self) -> Path:
        return self.folder / member_file(self.record.role, self.record.member)

    def spec(self) -> RunSpec:
        """The member's spec. Only the store has it. The models that it names may be the game's own copies."""
        if not (self.stored.folder / "spec.json").exists():
            raise self._lost("its settings and opponents", self.stored.folder)
        spec = self.stored.spec()
        copies = {run.fingerprint: self.folder / member_file(run.role, run.member) for run in self.game.runs}
        starts = [spec.init_from["member"]] if spec.init_from else []
        for model in [*_opponent_references(spec), *starts]:
            path = Path(model["path"])
            if not path.exists() and (copy := copies.get(path.parent.name)) and copy.exists():
                model["path"] = str(copy)
        for path in _opponent_models(spec):
            if not path.exists():
                raise self._lost("the model of an opponent", path)
        if spec.init_from and not Path(spec.init_from["member"]["path"]).exists():
            raise self._lost("the model that it started from", spec.init_from["member"]["path"])
        return spec

    def _lost(self, what: str, path: Path) -> UserError:
        return UserError(
            f"{self.label}: cannot be verified, since the store has lost {what} ({path}). "
            "Restore the store, or set store_dir to where it lies now."
        )

    def faces_a_trained_opponent(self) -> bool:
        """Whether the member trained against another trained member, as far as the store tells."""
        if not (self.stored.folder / "spec.json").exists():
            return False
        trained = {run.fingerprint for run in self.game.runs}
        return any(path.parent.name in trained for path in _opponent_models(self.stored.spec()))

    def points(self, like: Points) -> Points:
        """The member's part of its role's joined logs, with its own steps.

        A member's last step is the next one's step 0. `like`, the member's logs from elsewhere, says how many points
        of such a step are its own.
        """
        index = _population_index(self.record)
        logs = role_folder(self.record.role, index or 0, population=1 if index is None else 2)
        path = self.folder / logs / "scalars.csv"
        if not path.exists():
            raise UserError(f"{path}: is missing. Run snakemake first.")
        joined = [run for run in self.game.runs if (run.role, _population_index(run)) == (self.record.role, index)]
        place = joined.index(self.record)
        points = published_points(path)
        points = replace(points, step=points.step - sum(run.steps for run in joined[:place]))
        is_own = (points.step >= 0) & (points.step <= self.record.steps)
        if place > 0:
            at_start = np.flatnonzero(points.step == 0)[::-1]
            is_own[at_start[np.count_nonzero(like.step == 0) :]] = False
        if place < len(joined) - 1:
            at_end = np.flatnonzero(points.step == self.record.steps)
            is_own[at_end[np.count_nonzero(like.step == self.record.steps) :]] = False
        return points.take(is_own)


def chosen_members(plan: Plan, arguments: Namespace) -> list[PublishedMember]:
    """The members that --env, --agent and --seed leave. Without --all, they are a few of each role."""
    chosen = []
    for planned in _chosen_games(plan, arguments):
        roles = [role.name for role in planned.game.roles if not role.fixed]
        if arguments.agent:
            roles = [role for role in roles if role in arguments.agent]
        if not roles:
            continue
        members = _published_members(plan, planned)
        for role in roles:
            of_role = [member for member in members if member.record.role == role]
            chosen += of_role if arguments.all else _a_few(of_role)
    return chosen


def _chosen_games(plan: Plan, arguments: Namespace) -> list[PlannedGame]:
    games = list(plan.games)
    if arguments.env:
        games = [planned for planned in games if planned.game.name in arguments.env]
    if arguments.seed:
        return [planned for planned in games if str(planned.game.seed) in arguments.seed]
    if arguments.all:
        return games
    first_seeds: dict[str, PlannedGame] = {}
    for planned in games:
        first_seeds.setdefault(planned.game.name, planned)
    return list(first_seeds.values())


def _published_members(plan: Plan, planned: PlannedGame) -> list[PublishedMember]:
    folder = plan.layout.game(planned.key)
    game = read_game_record(folder)
    if game is None:
        raise UserError(f"{folder}: has no results to verify. Run snakemake first.")
    if planned.published_record(plan.layout) is None:
        warn(f"{folder}: the config or your code has changed since. Its members train with what they had.")
    return [PublishedMember(folder, game, run, StoredRun(Path(planned.store, run.fingerprint))) for run in game.runs]


def _a_few(members: list[PublishedMember]) -> list[PublishedMember]:
    """A role's first member, and its last that faced a trained opponent, or else its last."""
    first, later = members[:1], members[1:]
    facing = [member for member in later if member.faces_a_trained_opponent()]
    return first + (facing or later)[-1:]


def _opponent_references(spec: RunSpec) -> list[dict[str, str]]:
    policies = [opponent["policy"] for opponent in spec.env_kwargs["opponents"]]
    return [policy["model"] for policy in policies if "model" in policy]


def _opponent_models(spec: RunSpec) -> list[Path]:
    return [Path(model["path"]) for model in _opponent_references(spec)]


def _population_index(record: MemberRecord) -> int | None:
    """The K of a member named round-R-K, and None outside a population."""
    _, _, *index = record.member.split("-")
    return int(index[0]) if index else None

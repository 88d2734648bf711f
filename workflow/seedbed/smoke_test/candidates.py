"""What `seedbed try` can try: each agent on each env, and each trained role of a game."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from seedbed.config.spec import RunSpec
from seedbed.errors import UserError, suggest
from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import Plan
from seedbed.plan.precheck import Check, check_of
from seedbed.plan.runs import TrainedRun
from seedbed.runners.smoke_test import tester_for
from seedbed.selfplay.game import Policy, Seat
from seedbed.selfplay.history import member_spec
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.store.run import RunOptions, StoredRun


@dataclass(frozen=True)
class Candidate:
    """An agent on an env, or a role in a game, with the spec and the options of its first run."""

    env: str
    agent: str
    spec: RunSpec
    options: RunOptions
    # Its first run, or its game's first seed.
    planned: TrainedRun | PlannedGame
    # For each of its runs or members, the share that is still to train.
    shares_left: list[float]

    @property
    def label(self) -> str:
        return f"{self.env}/{self.agent}"

    @property
    def is_role(self) -> bool:
        return isinstance(self.planned, PlannedGame)

    def check(self) -> Check:
        """What the precheck tries of it, without a real run's files."""
        if isinstance(self.planned, TrainedRun):
            return check_of(replace(self.planned, spec=_short_spec(self.spec, self.options)))
        game = self.planned.game
        roles = [structs.replace(role, spec=_short_spec(role.spec, role.options)) for role in game.roles]
        return structs.replace(game, roles=roles)


def _short_spec(spec: RunSpec, options: RunOptions) -> RunSpec:
    return tester_for(spec).short_spec(spec, options, None)


def all_candidates(plan: Plan) -> list[Candidate]:
    """The plan's candidates, in its order."""
    return [*_agents(plan), *_roles(plan)]


def chosen_candidates(candidates: list[Candidate], arguments: Namespace) -> list[Candidate]:
    """Those that --env and --agent leave."""
    if not candidates:
        raise UserError("The config trains nothing, so there is nothing to try.")
    chosen = candidates
    for flag, kind in (("env", "env or game"), ("agent", "agent or role")):
        wanted = getattr(arguments, flag)
        if not wanted:
            continue
        known = dict.fromkeys(getattr(candidate, flag) for candidate in candidates)
        for name in wanted:
            if name not in known:
                raise UserError(f"--{flag} {name}: the config trains no such {kind}. {suggest(name, known)}")
        chosen = [candidate for candidate in chosen if getattr(candidate, flag) in wanted]
    if not chosen:
        raise UserError("None of those agents trains on those envs. `seedbed status` lists the runs.")
    return chosen


def _agents(plan: Plan) -> list[Candidate]:
    candidates: dict[tuple[str, str], Candidate] = {}
    counted = set()
    deferred = {(template.options.env, template.agent) for template in plan.deferred}
    for run in plan.runs_to_try():
        env, agent = run.name.env, run.name.agent
        candidate = candidates.setdefault((env, agent), Candidate(env, agent, run.spec, run.options, run, []))
        # Agents with the same settings share a stored run.
        if run.source.folder not in counted or (env, agent) in deferred:
            counted.add(run.source.folder)
            candidate.shares_left.append(_share_left(run.stored, run.spec) if plan.needs_training(run) else 0.0)
    for search in plan.searches:
        share = 1 - search.findings(plan.layout.folder).state.rounds / search.last_round
        for each in search.envs:
            candidates[each.template.options.env, search.agent].shares_left.extend([share] * search.design.budget)
    return list(candidates.values())


def _share_left(run: StoredRun, spec: RunSpec) -> float:
    if run.has_ended():
        return 0.0
    if not spec.steps:
        return 1.0
    return max(0.0, 1 - run.resume_step() / spec.steps)


def _roles(plan: Plan) -> Iterator[Candidate]:
    seeds_by_game: dict[str, list[PlannedGame]] = {}
    for planned in plan.games:
        seeds_by_game.setdefault(planned.game.name, []).append(planned)
    for name, seeds in seeds_by_game.items():
        game = seeds[0].game
        members = [member for planned in seeds for member in _members_left(plan, planned)]
        for side, role in enumerate(game.roles):
            shares_left = [share for seat, share in members if seat.side == side]
            if not shares_left:
                continue
            # The empty policy plays at random.
            policies: list[Policy] = [member.policy for member in game.roles[1 - side].initial] or [{}]
            opponents = [(policy, 1 / len(policies)) for policy in policies]
            spec = member_spec(role.spec, opponents, {}, game.seed)
            yield Candidate(name, role.name, spec, role.options, seeds[0], shares_left)


def _members_left(plan: Plan, planned: PlannedGame) -> list[tuple[Seat, float]]:
    seats = [seat for number in range(planned.rounds + 1) for seat in planned.game.seats(number)]
    if planned.is_published(plan.layout):
        return [(seat, 0.0) for seat in seats]
    rounds = known_rounds(planned, plan.layout.folder, planned.rounds)
    known = {name: _share_left(slot.run, slot.spec) for each in rounds for name, slot in each.filled.items()}
    return [(seat, known.get(planned.slot_name(seat), 1.0)) for seat in seats]

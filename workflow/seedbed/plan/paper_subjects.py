"""What an experiment's paper can show if all its runs succeed, so that `paper` is checked before anything trains.

The figures' catalogue needs the finished runs for that. A kind that has no case here is checked only when it is drawn.
"""

import glob
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from seedbed.config.schema.paper import PaperFigure, PaperPart
from seedbed.plan.runs import ImportedRun
from seedbed.plan.templates import RunTemplate
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.stats.choosing import chosen_agents, chosen_envs, chosen_metric
from seedbed.stats.inference.decisions import compared_pairs
from seedbed.stats.study import EnvSettings, Study
from seedbed.tuning.plan.rounds import Search

_ALL_ENVS = "all"
# An env and an agent, or a game and a role.
Pair = tuple[str, str]


class PossibleFigure(NamedTuple):
    """A figure that an entry of `paper.figures` may mean."""

    # For a message.
    name: str
    # Which of "x" and "y" have names or fixed places in this one, beside those that do in all of its kind.
    named_axes: str = ""


@dataclass(frozen=True)
class Subjects:
    """The envs, agents and runs of a plan, or those of them that a figure or a table has chosen."""

    study: Study
    envs: dict[str, EnvSettings]
    agents: list[str]
    learning: set[Pair]
    fixed: set[Pair]
    imported_logs: set[Pair]
    imported_scores: set[Pair]
    searches: list[Search]
    games: list[PlannedGame]
    # The envs with a `team`, and the games with a role that may have several players.
    teams: set[str]
    # None for the score.
    metric: str | None = None

    @classmethod
    def of(
        cls,
        study: Study,
        templates: list[RunTemplate],
        imported: list[ImportedRun],
        searches: list[Search],
        games: list[PlannedGame],
    ) -> "Subjects":
        """All that a plan has."""
        roles = [(each.game.name, role.name) for each in games for role in each.game.roles]
        names = [(template.name(template.seeds[0]), template.spec.capabilities.trains) for template in templates]
        return cls(
            study=study,
            envs=study.envs | {game: EnvSettings() for game, _ in roles},
            agents=list(dict.fromkeys([*study.agents, *(role for _, role in roles)])),
            learning={*roles, *((name.env, name.agent) for name, trains in names if trains)},
            fixed={(name.env, name.agent) for name, trains in names if not trains},
            imported_logs={(run.name.env, run.name.agent) for run in imported},
            imported_scores={(score.env, score.agent) for score in study.imported_scores},
            searches=searches,
            games=games,
            teams={each.name(each.seeds[0]).env for each in templates if each.spec.team}
            | {game for game, role in roles if glob.escape(role) != role},
        )

    def chosen_by(self, part: PaperPart) -> "Subjects":
        """Raises UserError for a name that the experiment lacks. Its text begins with the key."""
        metric = chosen_metric(part.metric, self.study.metric_names())
        envs = {env: self.envs[env] for env in chosen_envs(part.envs, self.envs)}
        agents = chosen_agents(part.agents, self.agents, self.study.sweep_points)

        def chosen(pairs: set[Pair]) -> set[Pair]:
            return {(env, agent) for env, agent in pairs if env in envs and agent in agents}

        return replace(
            self,
            envs=envs,
            agents=agents,
            learning=chosen(self.learning),
            fixed=chosen(self.fixed),
            imported_logs=chosen(self.imported_logs),
            imported_scores=chosen(self.imported_scores) if metric is None else set(),
            searches=[each for each in self.searches if each.env in (_ALL_ENVS, *envs) and each.agent in agents],
            games=[each for each in self.games if each.game.name in envs],
            metric=metric,
        )

    @property
    def logged(self) -> set[Pair]:
        return self.learning | self.fixed | self.imported_logs

    @property
    def scored(self) -> set[Pair]:
        """The pairs that may have a value of the metric. A game has none."""
        envs = {env for env, own in self.study.envs.items() if self.metric in (None, *own.metrics)}
        return {(env, agent) for env, agent in self.logged | self.imported_scores if env in envs}

    def figures(self, keys: PaperFigure) -> list[PossibleFigure]:
        """The figures of the entry's kind. Where one covers all the envs, that is the only one."""
        match keys.kind:
            case "curves":
                return _one_if(bool(self.logged))
            case "scores":
                return _one_if(bool(self.scored))
            case "aggregates" | "profiles":
                return _one_if(self._spans_envs(self.scored))
            case "iqm":
                return _one_if(self._spans_envs(self.scored & self.logged))
            case "improvement":
                return self._improvements()
            case "ablation":
                scored, ablations = self.scored, self.study.ablations
                pairs = [(env, ablations[agent].full_agent) for env, agent in scored if agent in ablations]
                return _one_if(not scored.isdisjoint(pairs))
            case "threshold":
                return [PossibleFigure(env) for env in self._envs_of(self.logged) if self.envs[env].threshold]
            case "sweep":
                return self._sweeps(keys.key)
            case "diagnostics":
                # Imported logs may or may not have losses.
                trained = [PossibleFigure(env) for env in self._envs_of(self.learning)]
                return trained or _one_if(bool(self.imported_logs))
            case "players":
                return [PossibleFigure(env) for env in self._envs_of(self.learning) if env in self.teams]
            case "transfer":
                return _one_if(any(self.envs[env].tests() for env, _ in self.learning | self.fixed))
            case "tuning-curves" | "tuning-keys" | "tuning-importance":
                return self._of_searches(keys.kind)
            case "value" | "cross-play" | "mixtures":
                return self._of_games(keys)
        return _one_if(True)

    def _envs_of(self, pairs: set[Pair]) -> list[str]:
        with_runs = {env for env, _ in pairs}
        return [env for env in self.envs if env in with_runs]

    def _spans_envs(self, pairs: set[Pair], agents: int = 1) -> bool:
        """Whether two envs have a range, and this many agents have these pairs on both."""
        with_range = [env for env in self._envs_of(pairs) if self.envs[env].metric(self.metric).scale.range]
        agents_on = [{agent for agent in self.agents if (env, agent) in pairs} for env in with_range]
        return any(len(first & second) >= agents for first, second in combinations(agents_on, 2))

    def _improvements(self) -> list[PossibleFigure]:
        scored, baseline = self.scored, self.study.analysis.baseline
        agents_on = {env: [agent for agent in self.agents if (env, agent) in scored] for env in self.envs}
        envs = [env for env, agents in agents_on.items() if compared_pairs(agents, baseline, self.study.ablations)]
        return _one_if(bool(envs) and self._spans_envs(scored, agents=2)) or list(map(PossibleFigure, envs))

    def _sweeps(self, wanted: str | None) -> list[PossibleFigure]:
        of_envs, of_agents = [], []
        for env, agent in sorted(self.scored):
            if point := self.envs[env].sweep:
                of_envs += [(f"{point.entry} by {key}", key, "") for key in point.values]
            if point := self.study.sweep_points.get(agent):
                of_agents += [(f"{point.entry} by {key}", key, "x") for key in point.values]
        for sweeps in (of_envs, of_agents):
            found = [PossibleFigure(name, axes) for name, key, axes in sweeps if not wanted or _is_key(wanted, key)]
            if found:
                return list(dict.fromkeys(found))
        return []

    def _of_searches(self, kind: str) -> list[PossibleFigure]:
        searches = [each for each in self.searches if kind != "tuning-importance" or len(each.design.space) > 1]
        found = []
        for search in [each for each in searches if each.env == _ALL_ENVS] or searches:
            has_choices = any(dimension.kind == "choice" for dimension in search.design.space.values())
            named_axes = "x" if kind == "tuning-keys" and has_choices else ""
            found.append(PossibleFigure(f"{search.agent} on {search.env}", named_axes))
        return found

    def _of_games(self, keys: PaperFigure) -> list[PossibleFigure]:
        games = [each.game for each in self.games]
        if keys.kind != "value" and games:
            seed = games[0].seed if keys.seed is None else keys.seed
            games = [game for game in games if game.seed == seed]
        return list(dict.fromkeys(PossibleFigure(game.name) for game in games))


def _one_if(is_possible: bool) -> list[PossibleFigure]:
    return [PossibleFigure(_ALL_ENVS)] if is_possible else []


def _is_key(wanted: str, key: str) -> bool:
    return f".{key}".endswith(f".{wanted}")

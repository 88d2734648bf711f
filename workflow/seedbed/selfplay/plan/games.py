"""How `games:` enters the plan."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.schema import experiment as schema
from seedbed.config.validation import ConfigError
from seedbed.plan.agents import model_file
from seedbed.plan.code import CodePlanner
from seedbed.plan.trained import planned_code, run_options
from seedbed.records import as_plain
from seedbed.runners.sb3.files import model_reference
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.game import Game, InitialMember, Role, model_policy
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.threshold import Threshold

_VIEW = "seedbed.selfplay.view.RoleView"
_WIN_RULES = ("terminated", "truncated", "return")


def plan_games(experiment: Experiment, envs: list[str], planner: CodePlanner) -> Iterator[PlannedGame]:
    """Plans each seed of each game.

    :param envs: the names of the experiment's envs, which no game may have.
    """
    for name, entry in experiment.config.games.items():
        if name in envs:
            raise ConfigError(f"games.{name}: an env has this name too, and their figures would clash. Rename one.")
        match = {
            "env": {"import": entry.env},
            "kwargs": entry.kwargs,
            "roles": list(entry.roles),
            "win": _win_rule(entry, name),
        }
        if entry.team_return != "mean":  # The default stays out of fingerprints.
            match["team_return"] = entry.team_return
        first, second = [pairing for pairing in experiment.roles if pairing.env_name == name]
        for seed in entry.seeds or []:
            rows, columns = (_initial_members(each, entry, seed, experiment) for each in (first, second))
            roles = [
                _role(first, entry, match, rows, columns, planner, experiment.config.name),
                _role(second, entry, match, columns, rows, planner, experiment.config.name),
            ]
            game = Game(
                name, seed, match, roles, entry.method, entry.population or 1, entry.episodes, entry.deterministic
            )
            yield PlannedGame(game, entry.rounds, str(experiment.store))


def _win_rule(entry: schema.GameConfig, name: str) -> Any:
    win = entry.payoff.win
    if win is None or win in _WIN_RULES or win.startswith("info."):
        return win
    path = win.replace(":", ".")
    if "." not in path:
        raise ConfigError(
            f"games.{name}.payoff.win: must be {', '.join(_WIN_RULES)}, info.KEY or an import path, not {win}."
        )
    return {"import": path}


def _initial_members(
    pairing: Pairing, entry: schema.GameConfig, seed: int, experiment: Experiment
) -> list[InitialMember]:
    members = [_initial_member(text, pairing, seed, experiment) for text in entry.roles[pairing.agent_name].initial]
    names = [member.name.casefold() for member in members]
    for number, member in enumerate(members):
        if names.count(member.name.casefold()) > 1 or member.name.startswith("round-"):
            members[number] = InitialMember(f"initial-{number}-{member.name}", member.policy)
    return members


def _initial_member(text: str, pairing: Pairing, seed: int, experiment: Experiment) -> InitialMember:
    place = f"{pairing.place}.initial"
    if text == "random":
        return InitialMember(text, {})
    if text.endswith(".zip") or "/" in text:
        reference = model_reference(model_file(text, seed, place, experiment))
        return InitialMember(Path(text).stem, model_policy(reference, Sb3Spec.of(pairing.spec)))
    path = text.replace(":", ".")
    if "." in path and all(part.isidentifier() for part in path.split(".")):
        return InitialMember(text, {"scripted": {"import": path}})
    raise ConfigError(f"{place}: {text} is not random, a .zip file or an import path such as my_code.policy.")


def _role(
    pairing: Pairing,
    entry: schema.GameConfig,
    match: dict[str, Any],
    own: list[InitialMember],
    others: list[InitialMember],
    planner: CodePlanner,
    experiment: str,
) -> Role:
    role = entry.roles[pairing.agent_name]
    threshold = None
    if role.stop_at_win_rate is not None:
        threshold = as_plain(Threshold("eval/win", role.stop_at_win_rate))
    view = {
        "game": match,
        "role": pairing.agent_name,
        "deterministic": entry.deterministic,
        # These only bring their code into the hash; each member's own opponents replace them.
        "opponents": as_plain([*own, *others]),
    }
    spec = replace(pairing.spec, env_id=None, entry_point=_VIEW, env_kwargs=view, stop_threshold=threshold)
    code = planned_code(replace(pairing, spec=spec), planner)
    return Role(
        name=pairing.agent_name,
        fixed=role.fixed,
        warm_start=role.warm_start,
        initial=own,
        spec=Sb3Spec.of(code.spec),
        options=run_options(experiment, pairing, [], code),
        import_closures=code.version.import_closures if code.version else {},
    )

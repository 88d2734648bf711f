"""Describes each game and seed for its jobs. The number of rounds stays out, so that raising it redoes nothing."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from seedbed.config.experiment import Pairing
from seedbed.config.models import Game, Role
from seedbed.config.validation import ConfigError
from seedbed.names import folder_name
from seedbed.pipeline.plan import Plan, existing_file, run_options, sealed_spec
from seedbed.store.fingerprint import model_reference

_VIEW = "seedbed.selfplay.view.RoleView"
_WIN_RULES = ("terminated", "truncated", "return")


def add_games(plan: Plan) -> None:
    experiment = plan.experiment
    for name, game in experiment.config.games.items():
        if name in plan.names("env"):
            raise ConfigError(f"games.{name}: an env has this name too, and their figures would clash. Rename one.")
        match = {"env": {"import": game.env}, "kwargs": game.kwargs, "roles": list(game.roles), "win": _win(game, name)}
        pairings = [pairing for pairing in experiment.roles if pairing.env_name == name]
        for seed in game.seeds or []:
            initial = [_initial(game.roles[each.agent_name], each.place, seed) for each in pairings]
            path = f"{folder_name(name)}/seed-{seed}"
            plan.games[path] = {
                "name": name,
                "seed": seed,
                "path": path,
                "folder": str(plan.layout.folder),
                "store": str(experiment.store),
                "match": match,
                "population": game.population or 1,
                "roles": [
                    _role(each, game, match, initial[side], initial[1 - side]) for side, each in enumerate(pairings)
                ],
            } | game.model_dump(include={"method", "episodes", "deterministic"})


def _win(game: Game, name: str) -> Any:
    win = game.payoff.win
    if win is None or win in _WIN_RULES or win.startswith("info."):
        return win
    if "." not in win.replace(":", "."):
        raise ConfigError(
            f"games.{name}.payoff.win: must be {', '.join(_WIN_RULES)}, info.KEY or an import path, not {win}."
        )
    return {"import": win.replace(":", ".")}


def _initial(role: Role, place: str, seed: int) -> list[dict[str, Any]]:
    members: list[dict[str, Any]] = []
    for text in role.initial:
        if text == "random":
            name, policy = text, {}
        elif text.endswith(".zip") or "/" in text:
            path = existing_file(text.replace("{seed}", str(seed)), f"{place}.initial")
            name, policy = (
                Path(text).stem,
                model_reference(path) | ({"frame_stack": role.frame_stack} if role.frame_stack > 1 else {}),
            )
        elif all(part.isidentifier() for part in text.replace(":", ".").split(".")) and not text.isidentifier():
            name, policy = text, {"scripted": {"import": text.replace(":", ".")}}
        else:
            raise ConfigError(
                f"{place}.initial: {text} is not random, a .zip file or an import path such as my_code.policy."
            )
        members.append({"name": name, "policy": policy})
    names = [member["name"].casefold() for member in members]
    for number, member in enumerate(members):
        if names.count(member["name"].casefold()) > 1 or member["name"].startswith("round-"):
            member["name"] = f"initial-{number}-{member['name']}"
    return members


def _role(pairing: Pairing, game: Game, match: dict[str, Any], own: list[Any], others: list[Any]) -> dict[str, Any]:
    role = game.roles[pairing.agent_name]
    goal = (
        None if role.stop_at_win_rate is None else {"tag": "eval/win", "value": role.stop_at_win_rate, "below": False}
    )
    # The opponents here only bring their code into the hash; each member's own replace them.
    view = {
        "game": match,
        "role": pairing.agent_name,
        "deterministic": game.deterministic,
        "opponents": [*own, *others],
    }
    spec = replace(pairing.spec, env_id=None, entry_point=_VIEW, env_kwargs=view, stop_threshold=goal)
    return {
        "name": pairing.agent_name,
        "fixed": role.fixed,
        "warm_start": role.warm_start,
        "initial": own,
        "spec": sealed_spec(replace(pairing, spec=spec)).to_dict(),
        "options": asdict(run_options(pairing, [])),
    }

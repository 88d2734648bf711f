"""Tries a game's env, members and agents before any job starts."""

from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.selfplay.history import member_spec
from seedbed.selfplay.match import Match
from seedbed.selfplay.payoffs import play_episode
from seedbed.selfplay.players import MixturePolicy, check_model
from seedbed.training.agents import plain_class, uses_masks
from seedbed.training.importing import materialise
from seedbed.training.precheck import check_agent


def check_game(game: dict[str, Any]) -> None:
    match = Match(**materialise(game["match"]))
    match.reset(0)
    for role in game["roles"]:
        try:
            _check_role(game, role, match)
        except UserError as error:
            raise UserError(f"roles.{role['name']}: {error}") from None
    first = [(role["name"], role["initial"][0]["policy"] if role["initial"] else {}) for role in game["roles"]]
    play_episode(match, [MixturePolicy(match, name, [(materialise(policy), 1.0)], False) for name, policy in first], 0)
    if not 0 <= match.payoff() <= 1 and match.win is not None:
        raise UserError(
            f"payoff.win: gave {match.payoff()}. It must give 1 for a win, 0 for a loss, or a share between."
        )


def _check_role(game: dict[str, Any], role: dict[str, Any], match: Match) -> None:
    masked = match.observe(role["name"])[1] is not None
    models = [each["policy"] for each in role["initial"] if "model" in each["policy"]]
    for each in role["initial"]:
        if "scripted" in each["policy"] and not callable(materialise(each["policy"])["scripted"]):
            raise UserError(f"initial: {each['name']} must be a function of the observation, or a class of such.")
    for policy in models:
        check_model(policy, match, role["name"], masked)
    if role["fixed"]:
        return
    spec = RunSpec(**role["spec"])
    if masked and not uses_masks(plain_class(spec.algo)):
        raise UserError(f"the game has action masks, which {spec.algo} cannot follow. Use `algo: maskable_ppo`.")
    starts: list[dict[str, Any]] = [{}, *(models if game["method"] != "nash" or role["warm_start"] else [])]
    for start in starts:
        check_agent(member_spec(spec, [({}, 1.0)], start, 0), role["options"]["writers"])

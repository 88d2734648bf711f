"""Tries a game's env, members and agents before any job starts."""

from contextlib import suppress

from seedbed.errors import UserError
from seedbed.runners.sb3.model.agents import plain_class, uses_masks
from seedbed.runners.sb3.smoke_test.agent_check import check_agent, check_first_update
from seedbed.runners.sb3.smoke_test.diagnosis import failing_at
from seedbed.runners.sb3.smoke_test.shared_world import shares_world
from seedbed.runners.sb3.training.callbacks import build_callbacks
from seedbed.selfplay.game import Game, Policy, Role
from seedbed.selfplay.history import member_spec
from seedbed.selfplay.match import Match
from seedbed.selfplay.payoffs import play_episode
from seedbed.selfplay.players import MixturePolicy, check_model
from seedbed.usercode.importing import materialise


def check_game(game: Game) -> None:
    """Builds each role's agent and plays one episode. Raises UserError, with the place, at the first mistake."""
    with failing_at(f"games.{game.name}"):
        _check_game(game)


def _check_game(game: Game) -> None:
    match = Match(**materialise(game.match))
    masked = _roles_with_masks(match)
    players = []
    for role in game.roles:
        try:
            _check_role(game, role, match, role.name in masked)
        except UserError as error:
            raise UserError(f"roles.{role.name}: {error}") from None
        first = role.initial[0].policy if role.initial else {}
        players.append(MixturePolicy(match, role.name, [(materialise(first), 1.0)], False))
    play_episode(match, players, 0)
    if not 0 <= match.payoff() <= 1 and match.win is not None:
        raise UserError(
            f"payoff.win: gave {match.payoff()}. It must give 1 for a win, 0 for a loss, or a share between."
        )
    if _copies_share_a_world(game):
        raise UserError(
            "copies of the env in one process share a world: stepping one changes what another returns. Training and "
            "evaluation use several copies. Keep the game's state and generators in the env's own object."
        )


def _roles_with_masks(match: Match) -> set[str]:
    """Plays at random until each role has had a player in the game."""
    has_mask: dict[str, bool] = {}

    def lacks_a_role() -> bool:
        for role in match.roles:
            if present := [player for player in match.playing() if player in match.players_of(role)]:
                has_mask[role] = any(match.observe(player)[1] is not None for player in present)
        return len(has_mask) < len(match.roles)

    play_episode(match, [MixturePolicy(match, role, [({}, 1.0)], False) for role in match.roles], 0, lacks_a_role)
    return {role for role, is_masked in has_mask.items() if is_masked}


def _copies_share_a_world(game: Game) -> bool:
    role = next((role for role in game.roles if not role.fixed), None)
    if role is None or not role.options.replay:  # With `replay: false`, the env's steps may be costly.
        return False
    with suppress(UserError):  # If a second copy cannot start, training fails and says why.
        return shares_world(member_spec(role.spec, [({}, 1.0)], {}, 0))
    return False


def _check_role(game: Game, role: Role, match: Match, masked: bool) -> None:
    for member in role.initial:
        if "scripted" in member.policy and not callable(materialise(member.policy)["scripted"]):
            raise UserError(f"initial: {member.name} must be a function of the observation, or a class of such.")
    models = [member.policy for member in role.initial if "model" in member.policy]
    for policy in models:
        check_model(policy, match, role.name, masked)
    if role.fixed:
        return
    if masked and not uses_masks(plain_class(role.spec.algo)):
        raise UserError(f"the game has action masks, which {role.spec.algo} cannot follow. Use `algo: maskable_ppo`.")
    starts: list[Policy] = [{}]
    if game.method != "nash" or role.warm_start:
        starts += models
    for start in starts:
        check_agent(member_spec(role.spec, [({}, 1.0)], start, 0), role.options.writers)
    build_callbacks(role.spec, role.options)
    if role.options.replay:
        check_first_update(member_spec(role.spec, [({}, 1.0)], {}, 0))

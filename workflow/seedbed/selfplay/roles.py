"""Which of an env's players each role of a game has."""

from fnmatch import fnmatchcase

from seedbed.errors import UserError, truncated_list


def assign_players(roles: list[str], players: list[str]) -> dict[str, list[str]]:
    """The players of each role, in the env's order. Raises UserError unless each player has exactly one role.

    :param roles: each is a player's name, or else a glob of names.
    """
    assigned = {role: _matching(role, players) for role in roles}
    for role, own in assigned.items():
        if not own:
            raise UserError(f"roles: the env has no player {role}. Its players are {truncated_list(players)}.")
    if shared := [player for player in players if sum(player in own for own in assigned.values()) > 1]:
        raise UserError(f"roles: both {' and '.join(roles)} match {truncated_list(shared)}. Give each player one role.")
    if left := [player for player in players if not any(player in own for own in assigned.values())]:
        raise UserError(
            f"roles: no role matches {truncated_list(left)}. Give each player a role, with a glob such as "
            '"agent_*", or check kwargs.'
        )
    return assigned


def _matching(role: str, players: list[str]) -> list[str]:
    # A player's own name may hold a glob's characters.
    if role in players:
        return [role]
    return [player for player in players if fnmatchcase(player, role)]

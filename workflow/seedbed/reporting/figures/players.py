"""Finds the curves of a team's players, which share a figure."""

import re
from pathlib import Path
from typing import NamedTuple

from seedbed.importers.discovery import natural_order
from seedbed.stats.findings import Findings


class PlayerCurves(NamedTuple):
    """One quantity of each player, as `SECTION/PLAYER/KEY`."""

    section: str
    key: str
    # By player.
    tags: dict[str, str]

    @property
    def name(self) -> str:
        """The key, with its section unless that is of training episodes."""
        return self.key if self.section == "episode" else f"{self.section}/{self.key}"


def player_curves(findings: Findings, env: str) -> list[PlayerCurves]:
    """Those that several players have on an env, the returns first."""
    is_team = any(own[0].team for (name, _), own in findings.provenance.specs.items() if name == env)
    if not is_team and env not in findings.games:
        return []
    matches = [re.fullmatch("(?:episode|eval)/(.+)/return", tag, re.DOTALL) for tag in findings.reductions.get(env, {})]
    players = sorted({match[1] for match in matches if match}, key=lambda player: natural_order(Path(player)))
    found: dict[tuple[str, str], dict[str, str]] = {}
    for player in players:
        for tag in findings.curves.get(env, {}):
            section, _, rest = tag.partition("/")
            if rest.startswith(f"{player}/") and tag in findings.reductions[env]:
                found.setdefault((section, rest.removeprefix(f"{player}/")), {})[player] = tag
    shared = [PlayerCurves(section, key, tags) for (section, key), tags in found.items() if len(tags) > 1]
    return sorted(shared, key=lambda curves: curves.key != "return")


def other_tags(findings: Findings, env: str) -> list[str]:
    """The tags that have curves on an env, but for those of `player_curves`."""
    of_players = {tag for curves in player_curves(findings, env) for tag in curves.tags.values()}
    return [tag for tag in findings.curves.get(env, {}) if tag not in of_players]

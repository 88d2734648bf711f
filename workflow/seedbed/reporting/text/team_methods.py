"""The methods' sentences on teams: what their players share, and how steps and returns are counted."""

import glob
from collections.abc import Iterator

from seedbed.reporting.text.wording import join_labels
from seedbed.stats.findings import Findings
from seedbed.stats.grouping import grouped


def on_teams(findings: Findings) -> Iterator[str]:
    """Nothing for an experiment without teams."""
    specs = [(env, own[0]) for (env, _), own in findings.provenance.specs.items() if own[0].team]
    if trained := [env for env, spec in specs if spec.capabilities.trains]:
        yield (
            f"On {join_labels(findings, trained)}, all players of a run shared one policy. Unless stated otherwise, "
            "each acted on its own observation and learned from its own reward. A step is one step of the environment, "
            "however many players acted in it."
        )
    for kind, envs in grouped((spec.team_return, env) for env, spec in specs).items():
        yield f"An episode's return on {join_labels(findings, envs)} is the {kind} of its players' returns."


def on_team_roles(findings: Findings, game: str) -> Iterator[str]:
    """A role that is named by a glob is a team."""
    roles = [role for role in findings.games[game].roles if glob.escape(role) != role]
    specs = [own[0] for (name, _), own in findings.provenance.specs.items() if name == game]
    if roles and specs:
        kind = specs[0].env_kwargs["game"].get("team_return", "mean")
        yield (
            f"The players of {' and those of '.join(map(findings.label, roles))} shared one policy, and a role's "
            f"return is the {kind} of its players' returns."
        )

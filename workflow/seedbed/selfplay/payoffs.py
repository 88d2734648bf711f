"""Plays two policies against each other."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from seedbed.runners.sb3.envs.faults import EnvFaultError
from seedbed.runners.sb3.randomness import derived_seed, own_generators
from seedbed.selfplay.game import PayoffCell
from seedbed.selfplay.match import Match
from seedbed.selfplay.players import MixturePolicy


def play_episode(
    match: Match, policies: Sequence[MixturePolicy], seed: int, on_step: Callable[[], bool] = lambda: True
) -> None:
    """Plays one episode, whose outcome the match then holds.

    :param policies: in the order of the match's roles.
    :param on_step: is called before each step, and ends the episode early by returning False.
    """
    by_role = dict(zip(match.roles, policies, strict=True))
    by_player = {player: policy for role, policy in by_role.items() for player in match.players_of(role)}
    with own_generators(seed):
        match.reset(seed)
        for role, policy in by_role.items():
            policy.reset(derived_seed(role, seed))
        steps = 0
        while on_step() and match.to_move():
            match.step({name: by_player[name].act(*match.observe(name), name) for name in match.to_move()})
            for policy in policies:
                policy.forget(match.ended)
            steps += 1
            _require_finite_returns(match, steps)


def _require_finite_returns(match: Match, step: int) -> None:
    """In training, the vector env checks the learner's rewards."""
    for player, value in match.returns.items():
        if not math.isfinite(value):
            raise EnvFaultError(
                f"{match.name} gave {player} the reward {value} at step {step} of an episode. Correct the env."
            )


def play_cell(match: Match, policies: Sequence[MixturePolicy], episodes: int, seed: int) -> PayoffCell:
    """Measures one cell of the payoff matrix, as the store keeps it.

    It plays a fixed number of whole episodes, so that short ones weigh no more. All cells share their seeds.

    :param policies: in the order of the match's roles.
    :param seed: the one from which each episode's is derived.
    """
    payoffs = []
    summed_returns = []
    for episode in range(episodes):
        play_episode(match, policies, derived_seed("payoff", seed, episode))
        payoffs.append(match.payoff())
        summed_returns.append(sum(map(match.role_return, match.roles)))
    return PayoffCell(
        payoff=float(np.mean(payoffs)),
        stderr=float(np.std(payoffs, ddof=1) / np.sqrt(episodes)),
        episodes=episodes,
        summed_returns=[min(summed_returns), max(summed_returns)],
        mean_summed_return=float(np.mean(summed_returns)),
    )

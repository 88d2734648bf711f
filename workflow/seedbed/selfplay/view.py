"""A two-player game as a Gymnasium env for one role."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from seedbed.errors import UserError
from seedbed.selfplay.match import Match
from seedbed.selfplay.players import MixturePolicy

_MOST_EMPTY_EPISODES = 100


class RoleView(gym.Env[Any, Any]):
    """A game as one role sees it, against an opponent that is drawn from `opponents` at each episode.

    With a `win` rule, the last info holds `win`. Stored specs name this class and its arguments, and checkpoints
    its attributes, so none of them may change.
    """

    def __init__(self, game: dict[str, Any], role: str, opponents: list[dict[str, Any]], deterministic: bool) -> None:
        self.match = Match(**game)
        self.role = role
        [self.other] = [name for name in self.match.roles if name != role]
        self.members = [(each["policy"], each["weight"]) for each in opponents]
        self.opponent = MixturePolicy(self.match, self.other, self.members, deterministic)
        # Copies, since the two players of a PettingZoo env may share one space and its generator.
        self.observation_space = copy.deepcopy(self.match.observation_space(role))
        self.action_space = copy.deepcopy(self.match.action_space(role))
        # The part of this episode's return that earlier steps gave as rewards.
        self.paid = 0.0
        self.mask: np.ndarray | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        for _ in range(_MOST_EMPTY_EPISODES):
            env_seed, opponent_seed = self.np_random.integers(2**31, size=2).tolist()
            self.match.reset(env_seed)
            self.opponent.reset(opponent_seed)
            self.paid = 0.0
            self._await_turn()
            if self.role not in self.match.ended:
                return self._observe(), {}
        raise UserError(f"The game keeps ending before {self.role} has a move. Check the env and the opponent.")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        match = self.match
        actions = {self.role: action}
        if self.other in match.to_move():
            actions[self.other] = self._reply()
        match.step({role: actions[role] for role in match.to_move()})
        self._await_turn()

        reward = match.returns[self.role] - self.paid
        self.paid = match.returns[self.role]
        terminated, truncated = match.ended.get(self.role, (False, False))
        info = {key: value for key, value in match.infos[self.role].items() if key != "action_mask"}
        if self.role in match.ended and match.win is not None:
            is_first_role = self.role == match.roles[0]
            info["win"] = match.payoff() if is_first_role else 1 - match.payoff()
        return self._observe(), reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which actions are legal now, as MaskablePPO asks."""
        if self.mask is None:
            return np.ones(gym.spaces.flatdim(self.action_space), bool)
        return self.mask

    def close(self) -> None:
        self.match.env.close()

    def seedbed_constants(self) -> dict[str, Any]:
        """The opponents, which checkpoints only name, since their files may lie elsewhere by the time of a resume."""
        return {f"opponents.{index}": policy for index, (policy, _) in enumerate(self.members)}

    def _reply(self) -> Any:
        return self.opponent.act(*self.match.observe(self.other))

    def _await_turn(self) -> None:
        """Lets the opponent move until this role is to.

        That also plays out a game that goes on without this role, since its outcome may not be settled yet.
        """
        while self.match.to_move() == [self.other]:
            self.match.step({self.other: self._reply()})

    def _observe(self) -> Any:
        observation, self.mask = self.match.observe(self.role)
        return observation

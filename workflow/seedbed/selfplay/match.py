"""One way to step any two-player PettingZoo env, parallel or turn-based."""

from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from seedbed.errors import UserError, truncated_list
from seedbed.runners.sb3.envs.integer_actions import is_integer_box, rounded
from seedbed.selfplay.converters import RewardsFromLast, converters_in
from seedbed.usercode.importing import call_checked


class Match:
    """Plays episodes of a game between its two roles, and scores them.

    `roles` are in the config's order, and `win` says how an episode is scored for the first.
    Checkpoints hold this class's attributes by name.
    """

    # In a turn-based game, the sum of what `last()` has given each role in this episode.
    collected: dict[str, float] | None = None

    def __init__(
        self, env: Any, kwargs: dict[str, Any], roles: list[str], win: str | Callable[..., float] | None
    ) -> None:
        self.env = _make_env(env, kwargs)
        self.roles = roles
        self.win = win
        if not hasattr(self.env, "possible_agents"):
            raise UserError(f"env: gave a {type(self.env).__name__}, which is no PettingZoo env with possible_agents.")
        # PettingZoo's own name for each role, which need not be text.
        self.agents = {str(agent): agent for agent in self.env.possible_agents}
        if len(self.agents) != 2:
            raise UserError(
                f"the env has {len(self.agents)} players ({truncated_list(self.agents)}), and a game needs two. "
                "Check kwargs."
            )
        for role in roles:
            if role not in self.agents:
                raise UserError(f"roles: the env has no player {role}. Its players are {' and '.join(self.agents)}.")
        self.takes_turns = hasattr(self.env, "agent_iter")
        for converter in converters_in(self.env):
            converter.aec_env = RewardsFromLast(converter.aec_env)

    def observation_space(self, role: str) -> spaces.Space[Any]:
        """The role's observation space, without any action mask."""
        space = self.env.observation_space(self.agents[role])
        return space["observation"] if _holds_mask(space) else space

    def action_space(self, role: str) -> spaces.Space[Any]:
        return self.env.action_space(self.agents[role])

    def reset(self, seed: int) -> None:
        self.returns = dict.fromkeys(self.roles, 0.0)
        # (terminated, truncated) for each role whose episode has ended.
        self.ended: dict[str, tuple[bool, bool]] = {}
        self.observations: dict[str, Any] = {}
        self.infos: dict[str, dict[str, Any]] = {role: {} for role in self.roles}
        if self.takes_turns:
            self.collected = dict.fromkeys(self.roles, 0.0)
            self.fills_rewards = False
            self.env.reset(seed=seed)
            self._record_turn(rewards={})
        else:
            observations, infos = self.env.reset(seed=seed)
            self._record(observations, rewards={}, terminations={}, truncations={}, infos=infos)

    def to_move(self) -> list[str]:
        """The roles whose actions the next step needs. There are none once the episode has ended."""
        playing = [role for role in self.roles if role not in self.ended]
        if self.takes_turns and playing:
            return [str(self.env.agent_selection)]
        return playing

    def observe(self, role: str) -> tuple[Any, np.ndarray | None]:
        """The role's observation, and the mask of legal actions if the env gives one."""
        if self.takes_turns and role not in self.ended:
            observation = self.env.observe(self.agents[role])
        else:
            observation = self.observations[role]
        return split_mask(observation, self.infos[role].get("action_mask"))

    def step(self, actions: dict[str, Any]) -> None:
        """Takes an action for each role that is to move."""
        actions = {role: self._fitted(role, action) for role, action in actions.items()}
        if not self.takes_turns:
            self._record(*self.env.step({self.agents[role]: action for role, action in actions.items()}))
            return
        [action] = actions.values()
        self.env.step(action)
        self._record_turn(self.env.rewards)
        # PettingZoo wants an empty move from a player that has ended, before the other goes on.
        while len(self.ended) < 2 and str(self.env.agent_selection) in self.ended:
            self.env.step(None)
            if str(self.env.agent_selection) not in self.ended:
                self._collect(str(self.env.agent_selection))

    def payoff(self) -> float:
        """The first role's payoff, for an episode that has ended."""
        first_return, second_return = (self.returns[role] for role in self.roles)
        terminated = any(terminated for terminated, _ in self.ended.values())
        if self.win is None:
            return first_return
        if callable(self.win):
            end = {"returns": self.returns, "infos": self.infos, "terminated": terminated, "truncated": not terminated}
            return float(self.win(end))
        if self.win.startswith("info."):
            return self._last_info(self.win.removeprefix("info."))
        if self.win == "terminated":
            return float(terminated)
        if self.win == "truncated":
            return float(not terminated)
        # The higher return wins, and a draw counts as half.
        return float((np.sign(first_return - second_return) + 1) / 2)

    def _fitted(self, role: str, action: Any) -> Any:
        space = self.action_space(role)
        if is_integer_box(space):
            return rounded(action, space)
        return action

    def _last_info(self, key: str) -> float:
        first_role = self.roles[0]
        info = self.infos[first_role]
        if key not in info:
            raise UserError(
                f"payoff.win: {first_role}'s last info has no {key}, only: {truncated_list(info) or 'nothing'}."
            )
        return float(info[key])

    def _record_turn(self, rewards: Any) -> None:
        playing = [role for role in self.roles if role not in self.ended]
        self._record({}, rewards, self.env.terminations, self.env.truncations, self.env.infos)
        if any(rewards.values()):
            self.fills_rewards = True
        for role in playing:
            if role in self.ended or self.agents[role] == self.env.agent_selection:
                self._collect(role)

    def _collect(self, role: str) -> None:
        """Takes what `last()` gives a role as its turn comes or its episode ends.

        PettingZoo has each reward in two places: `rewards`, and the sum since the role's last move, which `last()`
        reads. An env may fill either alone. If it fills both, they must agree.
        """
        # `last()` itself would serve only the selected role, and both may end at once.
        reward = getattr(self.env, "_cumulative_rewards", {}).get(self.agents[role])
        if self.collected is None or reward is None or not (reward or self.collected[role]):
            return
        self.collected[role] += float(reward)
        if not self.fills_rewards:
            self.returns[role] = self.collected[role]
            return
        # Some envs never clear the sum, which is then the return so far.
        if _differ(self.returns[role], self.collected[role]) and _differ(self.returns[role], reward):
            raise UserError(
                f"The game's env gives {role} a return of {self.returns[role]:g} so far in `rewards`, and of "
                f"{self.collected[role]:g} through `last()`. In each `step`, set the mover's `_cumulative_rewards` to "
                "0, put only that step's rewards into `rewards`, and then call `_accumulate_rewards()`."
            )

    def _record(self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any) -> None:
        for role, agent in self.agents.items():
            if role in self.ended:
                continue
            self.returns[role] += float(rewards.get(agent, 0.0))
            self.infos[role] = infos.get(agent, {})
            if agent in observations:
                self.observations[role] = observations[agent]
            terminated, truncated = bool(terminations.get(agent)), bool(truncations.get(agent))
            if terminated or truncated:
                if self.takes_turns:
                    self.observations[role] = self.env.observe(agent)
                self.ended[role] = (terminated, truncated)


def split_mask(observation: Any, mask: Any = None) -> tuple[Any, np.ndarray | None]:
    """An observation and its mask of legal actions. A mask within the observation beats the one given."""
    if _holds_mask(observation):
        mask = observation["action_mask"]
        observation = observation["observation"]
    if mask is None:
        return observation, None
    return observation, np.asarray(mask, bool)


def _differ(one: float, other: float) -> bool:
    """An env may add its rewards up in 32 bits. A NaN is another fault, and differs from nothing here."""
    return abs(one - other) > 1e-4 * max(1.0, abs(one))


def _holds_mask(observation: Any) -> bool:
    return isinstance(observation, dict | spaces.Dict) and set(observation.keys()) == {"observation", "action_mask"}


def _make_env(maker: Any, kwargs: dict[str, Any]) -> Any:
    if not isinstance(maker, ModuleType):
        return call_checked("env", maker, **kwargs)
    if hasattr(maker, "parallel_env"):
        with suppress(AssertionError):  # PettingZoo's way to say that a game has no parallel form.
            return call_checked("env", maker.parallel_env, **kwargs)
    if not hasattr(maker, "env"):
        raise UserError(
            f"env: the module {maker.__name__} has no parallel_env() or env(). Name the function that makes one."
        )
    return call_checked("env", maker.env, **kwargs)

"""One way to step any two-player PettingZoo env, parallel or turn-based."""

from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from seedbed.errors import UserError, some
from seedbed.training.importing import call_checked


def _make(maker: Any, kwargs: dict[str, Any]) -> Any:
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


def _holds_mask(observation: Any) -> bool:
    return isinstance(observation, dict | spaces.Dict) and set(observation.keys()) == {"observation", "action_mask"}


class Match:
    """`roles` are the config's two, in its order. `win` says how an episode is scored for the first."""

    def __init__(
        self, env: Any, kwargs: dict[str, Any], roles: list[str], win: str | Callable[..., float] | None
    ) -> None:
        self.env, self.roles, self.win = _make(env, kwargs), roles, win
        if not hasattr(self.env, "possible_agents"):
            raise UserError(f"env: gave a {type(self.env).__name__}, which is no PettingZoo env with possible_agents.")
        self.agents = {str(agent): agent for agent in self.env.possible_agents}
        if len(self.agents) != 2:
            raise UserError(
                f"the env has {len(self.agents)} players ({some(self.agents)}), and a game needs two. Check kwargs."
            )
        if unknown := [role for role in roles if role not in self.agents]:
            raise UserError(f"roles: the env has no player {unknown[0]}. Its players are {' and '.join(self.agents)}.")
        self.takes_turns = hasattr(self.env, "agent_iter")

    def observation_space(self, role: str) -> spaces.Space[Any]:
        space = self.env.observation_space(self.agents[role])
        return space["observation"] if _holds_mask(space) else space

    def action_space(self, role: str) -> spaces.Space[Any]:
        return self.env.action_space(self.agents[role])

    def reset(self, seed: int) -> None:
        self.returns = dict.fromkeys(self.roles, 0.0)
        self.ended: dict[str, tuple[bool, bool]] = {}
        self.seen: dict[str, Any] = {}
        self.infos: dict[str, dict[str, Any]] = {role: {} for role in self.roles}
        started = self.env.reset(seed=seed)
        if self.takes_turns:
            self._take({}, {}, self.env.terminations, self.env.truncations, self.env.infos)
        else:
            self._take(started[0], {}, {}, {}, started[1])

    def to_move(self) -> list[str]:
        playing = [role for role in self.roles if role not in self.ended]
        return [str(self.env.agent_selection)] if self.takes_turns and playing else playing

    def observe(self, role: str) -> tuple[Any, np.ndarray | None]:
        """The observation, and the mask of legal actions if the env gives one."""
        live = self.takes_turns and role not in self.ended
        return split_mask(
            self.env.observe(self.agents[role]) if live else self.seen[role], self.infos[role].get("action_mask")
        )

    def step(self, actions: dict[str, Any]) -> None:
        env = self.env
        if not self.takes_turns:
            return self._take(*env.step({self.agents[role]: action for role, action in actions.items()}))
        env.step(*actions.values())
        self._take({}, env.rewards, env.terminations, env.truncations, env.infos)
        while len(self.ended) < 2 and str(env.agent_selection) in self.ended:
            env.step(None)

    def _take(self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any) -> None:
        for role, agent in self.agents.items():
            if role in self.ended:
                continue
            self.returns[role] += float(rewards.get(agent, 0.0))
            self.infos[role] = infos.get(agent, {})
            if agent in observations:
                self.seen[role] = observations[agent]
            if terminations.get(agent) or truncations.get(agent):
                if self.takes_turns:
                    self.seen[role] = self.env.observe(agent)
                self.ended[role] = bool(terminations.get(agent)), bool(truncations.get(agent))

    def payoff(self) -> float:
        """The first role's, for an episode that has ended."""
        first, second = (self.returns[role] for role in self.roles)
        terminated = any(flags[0] for flags in self.ended.values())
        if self.win is None:
            return first
        if callable(self.win):
            return float(
                self.win(
                    {
                        "returns": self.returns,
                        "infos": self.infos,
                        "terminated": terminated,
                        "truncated": not terminated,
                    }
                )
            )
        if self.win.startswith("info."):
            info, key = self.infos[self.roles[0]], self.win.removeprefix("info.")
            if key not in info:
                raise UserError(
                    f"payoff.win: {self.roles[0]}'s last info has no {key}, only: {some(info) or 'nothing'}."
                )
            return float(info[key])
        return float(
            {"terminated": terminated, "truncated": not terminated, "return": (np.sign(first - second) + 1) / 2}[
                self.win
            ]
        )


def split_mask(observation: Any, mask: Any = None) -> tuple[Any, np.ndarray | None]:
    if _holds_mask(observation):
        observation, mask = observation["observation"], observation["action_mask"]
    return observation, None if mask is None else np.asarray(mask, bool)

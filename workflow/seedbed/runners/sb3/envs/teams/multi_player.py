"""One way to step any PettingZoo env, parallel or turn-based, whose players may leave and join."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.integer_actions import is_integer_box, rounded
from seedbed.runners.sb3.envs.teams.converters import RewardsFromLast, converters_in
from seedbed.usercode.importing import call_checked


class MultiPlayerEnv:
    """Steps a PettingZoo env, and keeps each player's return, last info and end.

    A player joins as it enters the env's `agents`, and ends as it is flagged or dropped from them. The episode is over
    when nobody plays. Checkpoints hold this class's attributes by name, and may lack those that have a default here.

    :param maker: a module with `parallel_env` or `env`, or a function that makes the env from `kwargs`.
    :param team_return: "mean" or "sum", which makes one return of several players'.
    """

    # The config's key that names the env, for messages.
    key = "team"
    team_return = "mean"
    # In a turn-based env, the sum of what `last()` has given each player in this episode.
    collected: dict[str, float] | None = None
    # With more than two players, those who ended last.
    last_ended: Sequence[str] = ()

    def __init__(self, maker: Any, kwargs: dict[str, Any], team_return: str = "mean") -> None:
        self.env = _make_env(self.key, maker, kwargs)
        if team_return != self.team_return:
            self.team_return = team_return
        if not getattr(self.env, "possible_agents", None):
            raise UserError(
                f"{self.key}: gave a {type(self.env).__name__}, which is no PettingZoo env with possible_agents."
            )
        # PettingZoo's own name for each player, which need not be text.
        self.agents = {str(agent): agent for agent in self.env.possible_agents}
        self.takes_turns = hasattr(self.env, "agent_iter")
        for converter in converters_in(self.env):
            converter.aec_env = RewardsFromLast(converter.aec_env)

    @property
    def players(self) -> list[str]:
        """All who may appear."""
        return list(self.agents)

    @property
    def name(self) -> str:
        return type(getattr(self.env, "unwrapped", self.env)).__name__

    def observation_space(self, player: str) -> spaces.Space[Any]:
        """The player's observation space, without any action mask."""
        space = self.env.observation_space(self.agents[player])
        return space["observation"] if _holds_mask(space) else space

    def action_space(self, player: str) -> spaces.Space[Any]:
        return self.env.action_space(self.agents[player])

    def reset(self, seed: int) -> None:
        # Of the players who have appeared in this episode.
        self.returns: dict[str, float] = {}
        # (terminated, truncated) for each player who has ended, and has not joined again.
        self.ended: dict[str, tuple[bool, bool]] = {}
        self.observations: dict[str, Any] = {}
        self.infos: dict[str, dict[str, Any]] = {player: {} for player in self.players}
        if self.takes_turns:
            self.collected = dict.fromkeys(self.players, 0.0)
            self.fills_rewards = False
            self.env.reset(seed=seed)
            self._record_turn([], rewards={})
            self._pass_ended_players()
        else:
            observations, infos = self.env.reset(seed=seed)
            self._record([], observations, rewards={}, terminations={}, truncations={}, infos=infos)

    def playing(self) -> list[str]:
        """The players who are in the game, whether they move or wait. There are none once the episode has ended."""
        return [player for player in self.returns if player not in self.ended]

    def to_move(self) -> list[str]:
        """The players whose actions the next step needs."""
        playing = self.playing()
        if self.takes_turns and playing:
            return [str(self.env.agent_selection)]
        return playing

    def observe(self, player: str) -> tuple[Any, np.ndarray | None]:
        """The observation of a player who has appeared, and the mask of legal actions if the env gives one."""
        if self.takes_turns and player not in self.ended:
            observation = self.env.observe(self.agents[player])
        elif player in self.observations:
            observation = self.observations[player]
        else:
            raise UserError(f"{self.name} gave no observation for {player}. Give one as a player enters `agents`.")
        return split_mask(observation, self.infos[player].get("action_mask"))

    def step(self, actions: dict[str, Any]) -> None:
        """Takes an action for each player who is to move."""
        fitted = {self.agents[player]: self._fitted(player, action) for player, action in actions.items()}
        listed = self._listed()
        if not self.takes_turns:
            self._record(listed, *self.env.step(fitted))
            return
        [action] = fitted.values()
        self.env.step(action)
        self._record_turn(listed, self.env.rewards)
        self._pass_ended_players()

    def return_of(self, players: Sequence[str]) -> float:
        """The return of a team so far. A player who has not appeared has no return, and so no part in the mean."""
        returns = [self.returns[player] for player in players if player in self.returns]
        if self.team_return == "sum" or not returns:
            return float(sum(returns))
        return sum(returns) / len(returns)

    def is_terminated(self) -> bool:
        """Whether an episode that is over had a true end, and not a time limit."""
        if self.last_ended:
            # One player's death in the last step ends no match.
            return all(self.ended[player][0] for player in self.last_ended)
        return any(terminated for terminated, _ in self.ended.values())

    def _fitted(self, player: str, action: Any) -> Any:
        if not isinstance(action, np.integer) and is_integer_box(space := self.action_space(player)):
            return rounded(action, space)
        return action

    def _listed(self) -> list[Any]:
        """A copy of the env's `agents`. An env that keeps none has all its players throughout."""
        return list(getattr(self.env, "agents", self.agents.values()))

    def _pass_ended_players(self) -> None:
        """PettingZoo wants an empty move from a player that has ended, before the others go on."""
        while (playing := self.playing()) and str(self.env.agent_selection) not in playing:
            listed = self._listed()
            if self.env.agent_selection not in listed:
                raise UserError(
                    f"{self.name} gives the turn to {self.env.agent_selection}, who is not in its `agents`. "
                    "Set `agent_selection` to a player who is."
                )
            self.env.step(None)
            self._record_turn(listed, rewards={})

    def _record_turn(self, listed_before: list[Any], rewards: Any) -> None:
        env = self.env
        recorded = self._record(listed_before, {}, rewards, env.terminations, env.truncations, env.infos)
        if any(rewards.values()):
            self.fills_rewards = True
        selected = str(env.agent_selection)
        for player in recorded:
            if player in self.ended or player == selected:
                self._collect(player)

    def _collect(self, player: str) -> None:
        """Takes what `last()` gives a player as its turn comes or its episode ends.

        PettingZoo has each reward in two places: `rewards`, and the sum since the player's last move, which `last()`
        reads. An env may fill either alone. If it fills both, they must agree.
        """
        # `last()` itself would serve only the selected player, and several may end at once.
        reward = getattr(self.env, "_cumulative_rewards", {}).get(self.agents[player])
        if self.collected is None or reward is None or not (reward or self.collected[player]):
            return
        self.collected[player] += float(reward)
        if not self.fills_rewards:
            self.returns[player] = self.collected[player]
            return
        # Some envs never clear the sum, which is then the return so far.
        if _differ(self.returns[player], self.collected[player]) and _differ(self.returns[player], reward):
            raise UserError(
                f"{self.name} gives {player} a return of {self.returns[player]:g} so far in `rewards`, and of "
                f"{self.collected[player]:g} through `last()`. In each `step`, set the mover's `_cumulative_rewards` "
                "to 0, put only that step's rewards into `rewards`, and then call `_accumulate_rewards()`."
            )

    def _record(
        self, listed_before: list[Any], observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> list[str]:
        """Takes in a step or a reset, and returns the players who took part or joined."""
        listed = self._listed()
        dropped = []
        if listed != listed_before:
            self._admit([agent for agent in listed if agent not in listed_before])
            dropped = [agent for agent in listed_before if agent not in listed]
        players = self.playing()
        ends = {}
        for player in players:
            agent = self.agents[player]
            self.returns[player] += float(rewards.get(agent, 0.0))
            self.infos[player] = infos.get(agent, {})
            if agent in observations:
                self.observations[player] = observations[agent]
            terminated, truncated = bool(terminations.get(agent)), bool(truncations.get(agent))
            if terminated or truncated or agent in dropped:
                ends[player] = (terminated or not truncated, truncated)
        for player in self.ended:
            agent = self.agents[player]
            if rewards.get(agent) and agent in listed and not (terminations.get(agent) or truncations.get(agent)):
                raise UserError(
                    f"{self.name} said that {player} had ended, but keeps it in `agents` and goes on paying it. "
                    "Take a player that ends out of `agents`, and put it back when it returns."
                )
        if ends:
            self._end(ends, dropped, is_over=len(ends) == len(players))
        return players

    def _end(self, ends: dict[str, tuple[bool, bool]], dropped: list[Any], is_over: bool) -> None:
        if self.takes_turns:
            if not is_over:
                # A flagged player is paid until its turn comes, at which `last()` tells it of its end.
                due = {str(agent) for agent in [self.env.agent_selection, *dropped]}
                ends = {player: flags for player, flags in ends.items() if player in due}
            for player in ends:
                self.observations[player] = self._last_observation(self.agents[player], dropped)
        self.ended |= ends
        if len(self.agents) > 2:
            self.last_ended = list(ends)

    def _admit(self, agents: list[Any]) -> None:
        joining = {str(agent) for agent in agents}
        if unknown := sorted(joining - self.agents.keys()):
            raise UserError(f"{self.name} has {unknown[0]} in its `agents`. List each player in `possible_agents`.")
        for player in self.players:
            if player in joining:
                self.returns.setdefault(player, 0.0)
                self.ended.pop(player, None)

    def _last_observation(self, agent: Any, dropped: list[Any]) -> Any:
        if agent not in dropped or self.env.terminations.get(agent) or self.env.truncations.get(agent):
            return self.env.observe(agent)
        # The env may have forgotten a player that it dropped. Nothing is learned from what follows a true end.
        space = deepcopy(self.env.observation_space(agent))
        space.seed(0)
        return space.sample()


def split_mask(observation: Any, mask: Any = None) -> tuple[Any, np.ndarray | None]:
    """An observation and its mask of legal actions. A mask within the observation beats the one given."""
    if type(observation) is not np.ndarray and _holds_mask(observation):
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


def _make_env(key: str, maker: Any, kwargs: dict[str, Any]) -> Any:
    if not isinstance(maker, ModuleType):
        return call_checked(key, maker, **kwargs)
    if hasattr(maker, "parallel_env"):
        with suppress(AssertionError):  # PettingZoo's way to say that a game has no parallel form.
            return call_checked(key, maker.parallel_env, **kwargs)
    if not hasattr(maker, "env"):
        raise UserError(
            f"{key}: the module {maker.__name__} has no parallel_env() or env(). Name the function that makes one."
        )
    return call_checked(key, maker.env, **kwargs)

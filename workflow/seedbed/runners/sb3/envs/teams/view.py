"""A PettingZoo env as one Gymnasium env, for a team of all its players or for a game's role."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from seedbed.errors import UserError, truncated_list
from seedbed.info_keys import PLAYER_STEPS
from seedbed.runners.sb3.envs.teams.multi_player import MultiPlayerEnv
from seedbed.runners.sb3.envs.teams.players import PLAYERS_KEY, PlayerStep, TeamLayout
from seedbed.runners.sb3.envs.teams.rows import Rows, stacked

_MOST_EMPTY_EPISODES = 100


class Opponent(Protocol):
    """Moves the players who are not a view's own."""

    def reset(self, seed: int) -> None: ...

    def act(self, observation: Any, action_mask: Any, player: str) -> Any: ...

    def forget(self, players: Iterable[str]) -> None: ...


class View(gym.Env[Any, Any]):
    """A match as some of its players see it. A step lasts until one of them is to move again, or the match is over.

    The rewards add up to these players' joint return. Observations, actions and masks have a row for each player, and
    `info` tells of each; see `HasPlayers`. Only a single player against an opponent needs no rows.

    Checkpoints hold this class's attributes by name, and may lack those that have a default here.
    """

    rows: Rows | None = None
    shares_rewards = False

    def __init__(self, match: MultiPlayerEnv, opponent: Opponent | None = None) -> None:
        self.match = match
        self.opponent = opponent
        # The part of this episode's return that earlier steps gave as rewards.
        self.paid = 0.0
        self.mask: np.ndarray | None = None
        self.share_policy()

    @property
    def players(self) -> list[str]:
        """The view's own. A subclass with an opponent leaves some out."""
        return self.match.players

    def outcome(self) -> dict[str, Any]:
        """What an episode's last `info` holds besides."""
        return {}

    def share_policy(self, ids: bool = False, mean_reward: bool = False, with_state: bool = False) -> None:
        """Sets the spaces, from an agent's `team` settings. Call it before the first reset."""
        players = self.players
        if len(players) == 1 and self.opponent and not (ids or with_state):
            # Copies, since the players of a PettingZoo env may share one space and its generator.
            self.observation_space = deepcopy(self.match.observation_space(players[0]))
            self.action_space = deepcopy(self.match.action_space(players[0]))
            return
        self.rows = Rows(self.match, players, ids, with_state)
        self.shares_rewards = mean_reward
        self.observation_space = stacked(self.rows.layout.observation_space, len(players))
        self.action_space = stacked(self.rows.layout.action_space, len(players))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        for _ in range(_MOST_EMPTY_EPISODES):
            env_seed, opponent_seed = self.np_random.integers(2**31, size=2).tolist()
            self.match.reset(env_seed)
            if self.opponent:
                self.opponent.reset(opponent_seed)
            if to_move := self._await_turn():
                break
        else:
            raise UserError(
                f"{self.match.name} keeps ending before {truncated_list(self.players)} can move. Check the env"
                f"{' and the opponent' if self.opponent else ''}."
            )
        self.paid = 0.0
        if self.rows is None:
            return self._observe_one(), {}
        # As `paid`, for each player.
        self.paid_to: dict[str, float] = {}
        # Who has moved since its info was last passed on. A waiting player's info would else count at each move.
        self.has_moved: dict[str, bool] = {}
        observation, self.mask = self.rows.observe(self.match, to_move, [])
        first = PlayerStep([0.0] * len(self.rows.players), {}, [player in to_move for player in self.rows.players])
        return observation, {PLAYERS_KEY: first}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        match, rows = self.match, self.rows
        players = rows.players if rows else self.players
        took_part, moved = match.playing(), match.to_move()
        self._move(moved, dict(zip(players, action if rows else [action], strict=True)))
        to_move = self._await_turn()

        joint_return = match.return_of(players)
        reward, self.paid = joint_return - self.paid, joint_return
        if rows:
            observation, info = self._observe_rows(rows, took_part, moved, to_move)
            terminated = not to_move and match.is_terminated()
            truncated = not (to_move or terminated)
        else:
            observation, info = self._observe_one(), _without_mask(match.infos[players[0]])
            terminated, truncated = match.ended.get(players[0], (False, False))
        if not to_move:
            info |= self.outcome()
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which actions are legal now, as MaskablePPO asks."""
        if self.mask is not None:
            return self.mask
        if self.rows:
            return self.rows.open_masks()
        return np.ones(gym.spaces.flatdim(self.action_space), bool)

    def close(self) -> None:
        if hasattr(self.match.env, "close"):
            self.match.env.close()

    def seedbed_layout(self) -> TeamLayout | None:
        return self.rows.layout if self.rows else None

    def seedbed_constants(self) -> dict[str, Any]:
        return {"rows": self.rows} if self.rows else {}

    def _move(self, to_move: list[str], own_actions: dict[str, Any]) -> None:
        actions = {}
        for player in to_move:
            if player in own_actions:
                actions[player] = own_actions[player]
            else:
                assert self.opponent is not None
                actions[player] = self.opponent.act(*self.match.observe(player), player=player)
        self.match.step(actions)
        if self.opponent:
            self.opponent.forget(self.match.ended)

    def _await_turn(self) -> list[str]:
        """Lets the opponent move until some of the view's own players are to, and returns those.

        That also plays out a match that goes on without them, since its outcome may not be settled yet.
        """
        players = self.rows.row_of if self.rows else self.players
        while to_move := self.match.to_move():
            if own := [player for player in to_move if player in players]:
                return own
            self._move(to_move, {})
        return []

    def _observe_one(self) -> Any:
        observation, self.mask = self.match.observe(self.players[0])
        return observation

    def _observe_rows(
        self, rows: Rows, took_part: list[str], moved: list[str], to_move: list[str]
    ) -> tuple[Any, dict[str, Any]]:
        """The observation and the info of a step.

        :param took_part: all who were in the match as the step began.
        :param moved: those of them who moved.
        """
        match = self.match
        took_part = [player for player in took_part if player in rows.row_of]
        ended = [player for player in took_part if player in match.ended]
        self.has_moved |= dict.fromkeys(moved, True)

        raw_rewards, logged = {}, {}
        for player in rows.players:
            if player not in match.returns:
                continue
            reward = raw_rewards[player] = match.returns[player] - self.paid_to.get(player, 0.0)
            if player in ended or (player in to_move and self.has_moved.get(player)):
                logged[player] = (reward, _without_mask(match.infos[player]))
                self.has_moved[player] = False
            elif reward or player not in self.paid_to:
                logged[player] = (reward, {})
            self.paid_to[player] = match.returns[player]

        rewards = [0.0] * len(rows.players)
        mean = sum(raw_rewards.values()) / len(took_part)
        for player in took_part:
            rewards[rows.row_of[player]] = mean if self.shares_rewards else raw_rewards[player]
        ends = {rows.row_of[player]: match.ended[player][0] for player in ended}
        step = PlayerStep(rewards, ends, [player in to_move for player in rows.players])
        observation, self.mask = rows.observe(match, to_move, ended)
        return observation, {PLAYERS_KEY: step, PLAYER_STEPS: logged}


class TeamView(View):
    """The view of all players, which renders as the env does."""

    def __init__(self, match: MultiPlayerEnv) -> None:
        super().__init__(match)
        self.metadata = {"render_modes": [], **getattr(match.env, "metadata", {})}
        self.render_mode = getattr(match.env, "render_mode", None)

    def render(self) -> Any:
        return self.match.env.render()


def _without_mask(info: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in info.items() if key != "action_mask"}

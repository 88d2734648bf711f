"""The observations, masks and spaces of players who share a policy, with a row for each."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.faults import ARRAY_SPACES, observation_check
from seedbed.runners.sb3.envs.teams import critic_state
from seedbed.runners.sb3.envs.teams.multi_player import MultiPlayerEnv
from seedbed.runners.sb3.envs.teams.padding import Padding
from seedbed.runners.sb3.envs.teams.players import TeamLayout

# A rollout holds the state for each player and step, so a larger one, such as a whole screen, would fill the memory.
_LARGEST_STATE = 100_000


class Rows:
    """Stacks what some players of a match see. It keeps nothing of an episode, so checkpoints only name it."""

    def __init__(self, match: MultiPlayerEnv, players: list[str], ids: bool, with_state: bool) -> None:
        self.players = players
        self.row_of = {player: row for row, player in enumerate(players)}
        self.padding = Padding(match, players, ids)
        self.checks = {player: observation_check(match.observation_space(player)) for player in players}
        self.own_space = stacked(self.padding.space, len(players))
        self.blank = _blank(self.own_space)
        space = self.padding.space
        self.state = State(match) if with_state else None
        self.one_hot = np.eye(len(players), dtype=np.float32)
        if self.state:
            space = critic_state.space_with_state(space, self.state.size + len(players))
        action_space = _shared_action_space(match, players)
        self.layout = TeamLayout(players, deepcopy(space), deepcopy(action_space), match.takes_turns)
        self.mask_size = spaces.flatdim(action_space) * (2 if isinstance(action_space, spaces.MultiBinary) else 1)

    def observe(self, match: MultiPlayerEnv, to_move: list[str], ended: list[str]) -> tuple[Any, np.ndarray | None]:
        """The observation, and the masks if a player who is to move has one. The other rows allow all actions.

        :param ended: those who have just ended. Only they and those to move have their rows filled.
        """
        rows = self.blank.copy()
        if isinstance(rows, dict):
            rows = {key: part.copy() for key, part in rows.items()}
        masks = None
        for player in to_move + ended:
            row = self.row_of[player]
            observation, mask = match.observe(player)
            self._require_fit(match, player, observation)
            observation = self.padding(player, observation)
            if isinstance(rows, dict):
                for key, part in rows.items():
                    part[row] = observation[key]
            else:
                rows[row] = observation
            if mask is not None and player in to_move:
                if masks is None:
                    masks = self.open_masks()
                masks[row] = self._fitted_mask(match, player, mask)
        if self.state:
            states = np.zeros((len(self.players), self.state.size), np.float32)
            # No critic values what follows a true end, where an env may have no state left to give.
            if to_move or not all(match.ended[player][0] for player in ended):
                states[:] = self.state.read(match)
            rows = critic_state.with_state(rows, np.concatenate([states, self.one_hot], axis=1))
        return rows, masks

    def open_masks(self) -> np.ndarray:
        return np.ones((len(self.players), self.mask_size), bool)

    def _require_fit(self, match: MultiPlayerEnv, player: str, observation: Any) -> None:
        """Finds what stacking would hide, by casting or by broadcasting. A NaN stays, and the vector env finds it."""
        space = self.padding.spaces[player]
        if type(observation) is np.ndarray and observation.shape == space.shape and observation.dtype == space.dtype:
            return
        fault = self.checks[player](observation)
        if fault and not fault.is_replaceable:
            raise fault._replace(source=f"{match.name} gave {player}").error()
        parts = [(space, observation)]
        if isinstance(space, spaces.Dict):
            parts = [(part, observation[key]) for key, part in space.items()]
        for part, value in parts:
            if part.shape is not None and np.shape(value) != part.shape:
                raise UserError(
                    f"{match.name} gave {player} an observation of shape {np.shape(value)}, but its space is {part}. "
                    "Correct the observation or observation_space."
                )

    def _fitted_mask(self, match: MultiPlayerEnv, player: str, mask: np.ndarray) -> np.ndarray:
        if mask.size != self.mask_size:
            raise UserError(
                f"{match.name} gave {player} an action_mask of {mask.size} values, but {self.layout.action_space} "
                f"needs {self.mask_size}. Correct the mask."
            )
        return mask.ravel()


class State:
    """What a critic may know, as a vector: the env's `state()`, or else the observations of all its players."""

    def __init__(self, match: MultiPlayerEnv) -> None:
        # Not each env that has a state has a `state_space`, so only a reset tells.
        match.reset(0)
        self.space = getattr(match.env, "state_space", None)
        self.spaces = {player: match.observation_space(player) for player in match.players}
        own = _own_state(match.env)
        self.is_envs_own = own is not None
        self.size = len(self._flat(own)) if self.is_envs_own else sum(map(spaces.flatdim, self.spaces.values()))
        if self.size > _LARGEST_STATE:
            raise UserError(
                f"team.critic: the state of {match.name} has {self.size:,} values, and at most {_LARGEST_STATE:,} fit. "
                "Give the env a state() that returns a vector of features, or use `critic: own`."
            )

    def read(self, match: MultiPlayerEnv) -> np.ndarray:
        if not self.is_envs_own:
            return np.concatenate([self._seen_by(match, player) for player in self.spaces], dtype=np.float32)
        state = self._flat(match.env.state())
        if len(state) != self.size:
            raise UserError(
                f"{match.name}.state() gave {len(state)} values, and {self.size} at first. Keep its size the same, "
                "also when players have left."
            )
        return state

    def _flat(self, state: Any) -> np.ndarray:
        if self.space is not None and not isinstance(self.space, spaces.Box):
            state = spaces.flatten(self.space, state)
        return np.asarray(state, np.float32).ravel()

    def _seen_by(self, match: MultiPlayerEnv, player: str) -> Any:
        """Zeros for the absent. A time limit removes nobody, since the critic must value the state that it cut off."""
        is_there = player in match.returns
        if player in match.ended:
            terminated, _ = match.ended[player]
            is_there = not terminated
        if not is_there:
            return np.zeros(spaces.flatdim(self.spaces[player]), np.float32)
        observation, _ = match.observe(player)
        return spaces.flatten(self.spaces[player], observation)


def _own_state(env: Any) -> Any:
    # Some envs hide the method behind an attribute of that name, which their wrappers would then call.
    if hasattr(env, "state") and callable(getattr(getattr(env, "unwrapped", env), "state", env.state)):
        with suppress(NotImplementedError):
            return env.state()
    return None


def stacked(space: Any, count: int) -> spaces.Space[Any]:
    """The space of `count` rows. Gymnasium's `batch_space` would turn some discrete spaces into boxes."""
    if isinstance(space, spaces.Dict) and all(isinstance(part, ARRAY_SPACES) for part in space.values()):
        return spaces.Dict([(key, stacked(part, count)) for key, part in space.items()])
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(np.stack([space.nvec] * count), start=np.stack([space.start] * count))
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary((count, *space.shape))
    if isinstance(space, spaces.Box | spaces.Discrete):
        return batch_space(space, count)
    raise UserError(f"SB3 cannot work with the players' space {space}. Flatten it, in the function that makes the env.")


def _blank(space: Any) -> Any:
    """Zeros, or the first value of a discrete space."""
    if isinstance(space, spaces.Dict):
        return {key: _blank(part) for key, part in space.items()}
    return np.full(space.shape, getattr(space, "start", 0), space.dtype)


def _shared_action_space(match: MultiPlayerEnv, players: list[str]) -> spaces.Space[Any]:
    first, *others = players
    space = match.action_space(first)
    for player in others:
        if match.action_space(player) != space:
            raise UserError(
                f"{first} acts in {space} and {player} in {match.action_space(player)}, so they cannot share a policy. "
                "Give them different `roles` of a game, under `games:`; see docs/selfplay.md."
            )
    return space

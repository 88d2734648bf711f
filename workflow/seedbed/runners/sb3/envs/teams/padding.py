"""Brings the observations of players who share a policy into one space."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.teams.multi_player import MultiPlayerEnv

# Saved models hold this name.
ID_KEY = "player_id"


class Padding:
    """Called with a player and its observation, it gives one of `space`.

    Unlike observations are flattened, and filled up with zeros. With `ids`, a one-hot of the player follows, which in a
    dict is one more key. Checkpoints hold this class's attributes by name.
    """

    def __init__(self, match: MultiPlayerEnv, players: list[str], ids: bool) -> None:
        self.spaces = {player: match.observation_space(player) for player in players}
        self.ids = dict(zip(players, np.eye(len(players), dtype=np.float32), strict=True)) if ids else {}
        first = self.spaces[players[0]]
        are_alike = all(space == first for space in self.spaces.values())
        self.flattens = not are_alike or (ids and not isinstance(first, spaces.Dict))
        self.space: Any = first
        if self.flattens:
            self._require_vectors(are_alike)
            self.space = self._flat_space()
        elif ids and isinstance(first, spaces.Dict):
            self.space = spaces.Dict({**first.spaces, ID_KEY: spaces.Box(0, 1, (len(players),), np.float32)})

    def __call__(self, player: str, observation: Any) -> Any:
        if self.flattens:
            flat: Any = spaces.flatten(self.spaces[player], observation)
            return self._padded(player, flat, self.space.shape[0])
        if self.ids:
            return {**observation, ID_KEY: self.ids[player]}
        return observation

    def _padded(self, player: str, flat: np.ndarray, size: int) -> np.ndarray:
        row = np.zeros(size, np.float32)
        row[: len(flat)] = flat
        if self.ids:
            row[-len(self.ids) :] = self.ids[player]
        return row

    def _flat_space(self) -> spaces.Box:
        flat: dict[str, Any] = {player: spaces.flatten_space(space) for player, space in self.spaces.items()}
        size = max(space.shape[0] for space in flat.values()) + len(self.ids)
        with np.errstate(over="ignore"):
            low = np.min([self._padded(player, space.low, size) for player, space in flat.items()], axis=0)
            high = np.max([self._padded(player, space.high, size) for player, space in flat.items()], axis=0)
        return spaces.Box(low, high, dtype=np.float32)

    def _require_vectors(self, are_alike: bool) -> None:
        for player, space in self.spaces.items():
            parts = space.values() if isinstance(space, spaces.Dict) else [space]
            if space.is_np_flattenable and not any(map(is_image_space, parts)):
                continue
            if are_alike:
                raise UserError(f"team.ids: {player} sees {space}, which cannot take an id. Leave `ids` out.")
            raise UserError(
                f"The players' observations differ, and {player} sees {space}, which cannot be padded. "
                "Give them one observation space, in the function that makes the env."
            )

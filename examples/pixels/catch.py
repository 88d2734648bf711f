"""Catch a falling ball with a paddle, seen as three numbers or as a picture."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CELLS = 9


class Catch(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, pixels: bool = False, render_mode: str | None = None) -> None:
        self.pixels, self.render_mode = pixels, render_mode
        self.action_space = spaces.Discrete(3)
        picture = spaces.Box(0, 255, (4 * CELLS, 4 * CELLS, 1), np.uint8)
        self.observation_space = picture if pixels else spaces.Box(-1, 1, (3,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.row, self.column, self.paddle = 0, int(self.np_random.integers(CELLS)), CELLS // 2
        return self.observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.paddle = min(max(self.paddle + int(action) - 1, 0), CELLS - 1)
        self.row += 1
        landed = self.row == CELLS - 1
        return self.observe(), float(landed and self.paddle == self.column), landed, False, {}

    def picture(self, scale: int) -> np.ndarray:
        board = np.zeros((CELLS, CELLS, 1), np.uint8)
        board[self.row, self.column] = board[-1, self.paddle] = 255
        return board.repeat(scale, axis=0).repeat(scale, axis=1)

    def observe(self) -> np.ndarray:
        if self.pixels:
            return self.picture(4)
        return np.array([self.row, self.column, self.paddle], np.float32) * 2 / (CELLS - 1) - 1

    def render(self) -> np.ndarray:
        return self.picture(24).repeat(3, axis=2)

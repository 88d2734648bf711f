"""Tells CartPole's wins from its losses."""

from typing import Any

import gymnasium as gym


class WinsByLasting(gym.Wrapper):
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            info["is_success"] = not terminated
        return observation, reward, terminated, truncated, info

"""The episode monitor's cost over a million one-step episodes, beside SB3's Monitor.

Each episode has three info keys. A new monitor and one that has seen 900,000 episodes take turns.
"""

import time
from typing import Any

import gymnasium as gym

from common import in_new_process, print_header, print_row


class OneStep(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        return 0, 1.0, True, False, {"hits": 1, "enemy_count": 2.0, "is_success": True}


def microseconds(ours: bool) -> list[float]:
    """For the first 100,000 episodes and the last. Two monitors take turns, so that drift falls on both alike."""
    from stable_baselines3.common.monitor import Monitor

    from seedbed import EpisodeMonitor

    def seconds(env: gym.Env, episodes: int) -> float:
        started = time.process_time()
        for _ in range(episodes):
            env.reset()
            env.step(0)
        return time.process_time() - started

    keys = ("hits", "enemy_count", "is_success")
    new, old = (EpisodeMonitor(OneStep()) if ours else Monitor(OneStep(), info_keywords=keys) for _ in range(2))
    seconds(old, 900_000)
    turns = [(seconds(new, 1000), seconds(old, 1000)) for _ in range(100)]
    return [10 * sum(each) for each in zip(*turns, strict=True)]


if __name__ == "__main__":
    print_header("µs an episode", "First 100,000", "Last 100,000", "Last against first", "Peak MB")
    for name, ours in (("Seedbed's EpisodeMonitor", True), ("SB3's Monitor", False)):
        ran = in_new_process(microseconds, ours)
        first, last = ran.answer
        print_row(name, f"{first:.1f}", f"{last:.1f}", f"{last / first:.2f}×", f"{ran.peak_mb:.0f}")

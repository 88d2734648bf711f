import gymnasium as gym
import numpy as np

PAY = 2


class Four(gym.Env):
    observation_space = gym.spaces.Box(0, 4, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.full(1, self.time, np.float32), float(PAY), self.time == 4, False, {}

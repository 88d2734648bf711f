"""Code as users write it, for the tests' configs to name."""

import json
import os
import signal
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper

import seedbed


class Walk(gym.Env):
    """A noisy walk that gets harder with each episode, so its state outlives episodes."""

    def __init__(self, length=12, bonus=0.0, continuous=False):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Box(-1, 1, (1,), np.float32) if continuous else spaces.Discrete(3)
        self.length, self.bonus, self.episodes = length, bonus, 0

    def noise(self):
        return self.np_random.normal()

    def observe(self):
        return np.array([self.position, self.time / self.length], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        self.position, self.time = self.noise() + 0.01 * self.episodes, 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        self.position += float(np.ravel(action)[0]) - 1 + 0.1 * self.noise()
        info = {"distance": abs(self.position), "step_count": self.time, "name": "walk"}
        if self.episodes > 3 and self.time % 2:
            info["late"] = 1
        done = self.time >= self.length
        if done:
            info["is_success"] = abs(self.position) < 3
        seedbed.add_stat("walk/position", self.position)
        return self.observe(), self.bonus - abs(self.position), done, False, info


class LockedWalk(Walk):
    """Cannot be pickled."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.lock = threading.Lock()


class ForgetfulWalk(Walk):
    """Pickles without complaint, and comes back elsewhere."""

    def __reduce__(self):
        return ForgetfulWalk, ()


class GlobalNoiseWalk(Walk):
    def __init__(self):
        super().__init__()
        self.noise = np.random.normal


class UnrepeatableWalk(LockedWalk):
    def noise(self):
        return int.from_bytes(os.urandom(2)) / 2**16


class MaskedWalk(Walk):
    def action_masks(self):
        return np.arange(3) != self.time % 3

    def step(self, action):
        assert self.action_masks()[action], "an illegal action"
        return super().step(action)


class ExplodingWalk(Walk):
    """For one seed, rewards grow so large in training that an update overflows."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.poisoned = seed == 1
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 3.4e38 if self.poisoned and self.episodes > 3 else reward, *rest


class CrashingWalk(Walk):
    def reset(self, *, seed=None, options=None):
        if seed == 1 and not Path("fixed").exists():
            raise RuntimeError("the simulator fell over")
        return super().reset(seed=seed)


class RunningScale(gym.ObservationWrapper):
    """A wrapper whose state outlives episodes."""

    seen = 0

    def observation(self, observation):
        self.seen += 1
        return observation * np.float32(1 + 1e-3 * self.seen)


class StickyActions(gym.ActionWrapper):
    """Draws from the generator that an off-policy model's warm-up also uses."""

    def action(self, action):
        return self.action_space.sample() if self.np_random.random() < 0.3 else action


class Tripwire(gym.Wrapper):
    """Sends its process a signal at the training steps that a file `trip-STEP-SIGNAL` names, once each."""

    def __init__(self, env, pause=0.0):
        super().__init__(env)
        self.steps, self.pause, self.training = 0, pause, None

    def reset(self, *, seed=None, options=None):
        if self.training is None:
            self.training = seed < 1000
        return self.env.reset(seed=seed, options=options)

    def step(self, action):
        if self.training:
            self.steps += 1
            time.sleep(float(os.environ.get("TRIPWIRE_PAUSE", self.pause)))
            for wire in Path().glob(f"trip-{self.steps}-*"):
                wire.unlink()
                os.kill(os.getpid(), signal.Signals[wire.name.rpartition("-")[2]])
        return self.env.step(action)


class Dawdling(gym.Wrapper):
    """Trains slowly with the seeds that DAWDLING_SEEDS lists, until a file `hurry` is there."""

    is_slow = None

    def reset(self, *, seed=None, options=None):
        if self.is_slow is None:
            self.is_slow = str(seed) in os.environ.get("DAWDLING_SEEDS", "").split(",")
        return self.env.reset(seed=seed, options=options)

    def step(self, action):
        if self.is_slow and not any(Path().glob("hurry")):
            time.sleep(0.4)
        return self.env.step(action)


class CountingBonus(VecEnvWrapper):
    calls = 0

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        self.calls += 1
        return observations, rewards + 1e-3 * self.calls, dones, infos


class Annealer(BaseCallback):
    """Keeps state, holds a part of the model, changes training and logs."""

    def _on_training_start(self):
        self.total, self.policy = 0.0, self.model.policy

    def _on_step(self):
        self.total += float(self.locals["rewards"].sum())
        self.model.ent_coef = 1e-4 * self.n_calls
        self.logger.record("mine/total", self.total)
        self.logger.record("mine/weight", next(self.policy.parameters()).flatten()[0])
        seedbed.add_stat("mine/calls", self.n_calls)
        if self.n_calls == 70:
            seedbed.add_stat("mine/news", "=half way, or so")
        return True


class StopEarly(BaseCallback):
    def _on_step(self):
        return self.num_timesteps < 50


class HoldsALock(BaseCallback):
    def _on_training_start(self):
        self.lock = threading.Lock()

    def _on_step(self):
        return True


class JsonWriter:
    def __init__(self, path):
        self.path = Path(path)

    def start(self, run):
        self.path.write_text(json.dumps(run) + "\n")

    def write(self, step, values):
        np.random.random()
        row = {key: v if isinstance(v, str) else [v.mean, v.std, v.count] for key, v in values.items()}
        with self.path.open("a") as file:
            file.write(json.dumps(row | {"step": step}) + "\n")


class TinyExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space, width=5):
        super().__init__(observation_space, width)
        self.layer = torch.nn.Linear(observation_space.shape[0], width)

    def forward(self, observations):
        return self.layer(observations)


class NarrowPolicy(ActorCriticPolicy):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, net_arch=[7], **kwargs)


class CuriousPPO(PPO):
    """Has a network and an optimiser of its own, which SB3's save would not keep together."""

    def _setup_model(self):
        super()._setup_model()
        self.guess = torch.nn.Linear(1, 1)
        self.guess_optimizer = torch.optim.Adam(self.guess.parameters(), 0.1)

    def train(self):
        self.guess_optimizer.zero_grad()
        error = (self.guess(torch.ones(1)) - float(self.rollout_buffer.rewards.mean())).square()
        error.backward()
        self.guess_optimizer.step()
        self.rollout_buffer.advantages[0] += error.item()
        super().train()


class Holder:
    """A writer that keeps its trainer waiting while the file `hold` exists."""

    def write(self, step, values):
        while Path("hold").exists():
            Path("holding").touch()
            time.sleep(0.05)

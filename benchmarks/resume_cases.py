"""Gymnasium's families of envs, and ordinary user code whose state is easily lost in a resume."""

import collections
import random
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from gymnasium.utils import EzPickle
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack


class Walk(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.goal = 0.0
        self.bonuses = [0.0]

    def noise(self):
        return self.np_random.normal()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.noise(), 0
        return np.float32([self.x, 0]), {}

    def step(self, action):
        self.t += 1
        self.x += action - 0.5 + 0.1 * self.noise()
        return np.float32([self.x, self.t / 20]), self.bonuses[-1] - abs(self.x - self.goal), False, self.t >= 20, {}


class SetOrder(Walk):
    def noise(self):
        return ord(list({"ant", "bee", "cat", "dog", "emu"})[self.np_random.integers(5)][0]) - 99.0


class WornSet(Walk):
    """A set that has had other members lists its present ones in another order than a copy of it does."""

    def __init__(self):
        super().__init__()
        self.pool = set()

    def noise(self):
        self.pool ^= {int(self.np_random.integers(12)) * 8}
        return next(iter(self.pool), 0) / 50


class GlobalDraws(Walk):
    def noise(self):
        return np.random.normal() + random.random()


class Viewing(Walk):
    def __init__(self):
        super().__init__()
        self.state = np.zeros(4)
        self.drift = self.state[2:]

    def noise(self):
        self.state += self.np_random.normal(size=4)
        return self.drift.sum()


class Curriculum(BaseCallback):
    def _on_training_start(self):
        self.envs = [env.unwrapped for env in self.training_env.envs]

    def _on_step(self):
        for env in self.envs:
            env.goal = self.num_timesteps / 100
        return True


class SharedList(BaseCallback):
    """Gives all envs one list, and changes it in place."""

    def _on_training_start(self):
        self.bonuses = [0.0]
        for env in self.training_env.envs:
            env.unwrapped.bonuses = self.bonuses

    def _on_step(self):
        self.bonuses.append(self.n_calls % 7)
        return True


class HeightBonus(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.data = env.unwrapped.data
        self.torso = self.data.body("torso").xpos

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + float(self.data.qpos[1] + self.torso[0]), *rest


class DriftingPhysics(gym.Wrapper):
    def reset(self, **arguments):
        result = self.env.reset(**arguments)
        model = self.unwrapped.model
        model.body_mass[1:] *= self.np_random.uniform(0.9, 1.1)
        model.opt.gravity[2] *= 1.02
        model.opt.viscosity += 0.01
        return result


class Remembering(HopperEnv):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.lengths, self.length = collections.deque(maxlen=10), 0

    def step(self, action):
        observation, reward, terminated, *rest = super().step(action)
        self.length += 1
        if terminated:
            self.lengths.append(self.length)
            self.length = 0
        return observation, reward - (np.mean(self.lengths) / 100 if self.lengths else 0), terminated, *rest


class Uneven(Walk):
    """Its copies end their episodes at different steps, and it has a number in its `info`."""

    def step(self, action):
        observation, reward, _, truncated, _ = super().step(action)
        return observation, reward, bool(abs(self.x) > 1.5), truncated, {"distance": abs(self.x)}

    def move_goal(self, by):
        self.goal += by


class Forgetful(Uneven, EzPickle):
    """Its pickle gives a new env, without an error."""

    def __init__(self):
        Uneven.__init__(self)
        EzPickle.__init__(self)


class DrawsAtReset(Uneven):
    def reset(self, **arguments):
        self.goal = np.random.normal()
        return super().reset(**arguments)


def vector_env(num_envs, env="Uneven", kind="Sync", mode="NextStep"):
    makers = [globals().get(env) or partial(gym.make, env, max_episode_steps=20)] * num_envs
    if kind == "Dummy":
        return VecFrameStack(DummyVecEnv(makers), 2)
    if kind == "Subproc":
        return SubprocVecEnv(makers, "fork")
    if kind == "Async":
        return gym.vector.AsyncVectorEnv(makers, autoreset_mode=mode)
    envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    # Seedbed resets the copies of a bare SyncVectorEnv by a mask, so only a wrapped one has idle steps.
    return gym.wrappers.vector.RecordEpisodeStatistics(envs) if kind == "Wrapped" else envs


def hidden_copies(num_envs):
    """A vector env that holds its copies where only pickling finds them."""
    envs = vector_env(num_envs, "Forgetful")
    envs.envs = tuple(envs.envs)
    return envs


def pool(num_envs, seed):
    import envpool

    return envpool.make("CartPole-v1", "gymnasium", num_envs=num_envs, seed=seed, num_threads=1, max_episode_steps=20)


class CallsTheEnvs(BaseCallback):
    def _on_step(self):
        if self.n_calls % 10 == 0:
            self.training_env.env_method("move_goal", 0.1)
        return True

    def _on_rollout_end(self):
        self.training_env.set_attr("bonuses", [self.n_calls / 10])


class Case(NamedTuple):
    """The entries of `envs` and `agents`. Each env is stepped `steps` times, and no episode is over a third of that."""

    env: dict[str, Any]
    agent: dict[str, Any] | None = None
    steps: int = 192

    def config(self) -> dict[str, Any]:
        agent = self.agent or {}
        n_envs = agent.get("n_envs", 1)
        params = {"n_steps": 4, "policy_kwargs": {"net_arch": [8]}}
        return {
            "name": "resumes",
            "seeds": 1,
            "steps": self.steps * n_envs,
            "evaluation": {"every": 0, "episodes": 1, "n_envs": 1, "max_episode_steps": 2},
            "envs": {"env": self.env},
            "agents": {"a2c": {"engine": "fast", "params": params} | agent},
        }


def stock(env_id: str, length: int = 62, **kwargs: Any) -> dict[str, Any]:
    return {"id": env_id, "kwargs": {"max_episode_steps": length} | kwargs}


def own(name: str) -> str:
    return f"resume_cases.{name}"


ATARI_WRAPPER = {"stable_baselines3.common.atari_wrappers.AtariWrapper": {"frame_skip": 1, "screen_size": 8}}
FAMILIES = {
    "classic control: Acrobot-v1": Case(stock("Acrobot-v1")),
    "toy text: FrozenLake-v1": Case(stock("FrozenLake-v1")),
    "Box2D: LunarLander-v3": Case(stock("LunarLander-v3", 150, enable_wind=True), steps=512),
    "Box2D: BipedalWalker-v3": Case(stock("BipedalWalker-v3", 120), {"n_envs": 2}, steps=512),
    "MuJoCo: Hopper-v5": Case(stock("Hopper-v5")),
    "MuJoCo: Ant-v5": Case(stock("Ant-v5")),
    "ALE: ALE/Pong-v5": Case(stock("ALE/Pong-v5", obs_type="ram")),
    "ALE: Breakout-v4, with AtariWrapper": Case(
        stock("Breakout-v4", 200), {"engine": "sb3", "wrappers": [ATARI_WRAPPER]}, steps=600
    ),
    "MiniGrid: DoorKey-5x5": Case(
        {"id": "minigrid:MiniGrid-DoorKey-5x5-v0", "kwargs": {"max_steps": 62}},
        {"wrappers": ["minigrid.wrappers.FlatObsWrapper"]},
    ),
}
USER_CODE = {
    "a callback holds the envs": Case({"entry_point": own("Walk")}, {"callbacks": [own("Curriculum")]}),
    "a callback and the envs share a list": Case(
        {"entry_point": own("Walk")}, {"callbacks": [own("SharedList")], "n_envs": 2}
    ),
    "a wrapper holds MuJoCo's data": Case(stock("Hopper-v5") | {"wrappers": [own("HeightBonus")]}),
    "a wrapper changes MuJoCo's model": Case(stock("Hopper-v5") | {"wrappers": [own("DriftingPhysics")]}),
    "a MuJoCo env with a deque": Case({"entry_point": own("Remembering")}),
    "a set of strings": Case({"entry_point": own("SetOrder")}),
    "a set that outlives episodes": Case({"entry_point": own("WornSet")}),
    "the global generators": Case({"entry_point": own("GlobalDraws")}, {"n_envs": 2}),
    "a view of an array": Case({"entry_point": own("Viewing")}),
}


def batch(env: dict[str, Any], **agent: Any) -> Case:
    return Case(env | {"batched": True}, {"n_envs": 3} | agent, steps=96)


def made(**kwargs: Any) -> dict[str, Any]:
    return {"entry_point": own("vector_env"), "kwargs": kwargs}


DQN = {"algo": "dqn", "params": {"learning_starts": 24, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}}
SMALL_SCREEN = {"stable_baselines3.common.atari_wrappers.AtariWrapper": {"screen_size": 8, "noop_max": 4}}
BREAKOUT = {"id": "ALE/Breakout-v5", "kwargs": {"frameskip": 1, "max_num_frames_per_episode": 160}}
BATCHED = {
    "batched: CartPole-v1": batch(stock("CartPole-v1", 20), normalize=True),
    "batched: SyncVectorEnv, next step": batch(made(), engine="sb3"),
    "batched: SyncVectorEnv, same step": batch(made(mode="SameStep")),
    "batched: SyncVectorEnv, no autoreset": batch(made(mode="Disabled")),
    "batched: idle steps, with DQN": batch(made(kind="Wrapped"), **DQN),
    "batched: AsyncVectorEnv": batch(made(kind="Async")),
    "batched: DummyVecEnv with a wrapper": batch(made(kind="Dummy")),
    "batched: SubprocVecEnv": batch(made(kind="Subproc")),
    "batched: AtariVectorEnv": batch(BREAKOUT, wrappers=[SMALL_SCREEN], engine="sb3"),
}
BATCHED_USER_CODE = {
    "batched: SyncVectorEnv of Hopper-v5": batch(made(env="Hopper-v5")),
    "batched: copies whose pickles are new envs": batch({"entry_point": own("hidden_copies")}),
    "batched: the global generators": batch(made(env="DrawsAtReset", mode="SameStep")),
    "batched: a callback calls the envs": batch(made(), callbacks=[own("CallsTheEnvs")]),
    "batched: a callback calls other processes": batch(made(kind="Async"), callbacks=[own("CallsTheEnvs")]),
}
if find_spec("envpool"):
    BATCHED["batched: EnvPool"] = batch({"entry_point": own("pool")})

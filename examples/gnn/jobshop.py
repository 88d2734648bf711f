"""A small job shop, seen as a graph. `python jobshop.py` prints a random policy's makespan."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class JobShop(gym.Env):
    """Each job visits every machine once, in its own order. An action starts a job's next operation.

    Nodes are operations. Edges join a job's neighbouring operations, and the operations of one machine.
    """

    def __init__(self, jobs: int = 5, machines: int = 4) -> None:
        self.jobs, self.machines = jobs, machines
        nodes = jobs * machines
        self.action_space = spaces.Discrete(jobs)
        self.observation_space = spaces.Dict(
            nodes=spaces.Box(-np.inf, np.inf, (nodes, 5), np.float32),
            edges=spaces.Box(0, 1, (nodes, nodes), np.float32),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, np.ndarray], dict]:
        super().reset(seed=seed)
        self.durations = self.np_random.integers(1, 10, (self.jobs, self.machines))
        self.routes = self.np_random.permuted(np.tile(np.arange(self.machines), (self.jobs, 1)), axis=1)
        self.work_left = self.durations[:, ::-1].cumsum(axis=1)[:, ::-1]
        self.started = np.zeros(self.jobs, int)
        self.job_free, self.machine_free = np.zeros(self.jobs), np.zeros(self.machines)
        job, place = np.divmod(np.arange(self.durations.size), self.machines)
        machine = self.routes.ravel()
        follows = (job[:, None] == job) & (abs(place[:, None] - place) == 1)
        self.edges = (follows | ((machine[:, None] == machine) & (job[:, None] != job))).astype(np.float32)
        self.paid = 0.0
        return self.observe(), {}

    def action_masks(self) -> np.ndarray:
        return self.started < self.machines

    def step(self, job: int) -> tuple[dict[str, np.ndarray], float, bool, bool, dict]:
        place = self.started[job]
        machine = self.routes[job, place]
        end = max(self.job_free[job], self.machine_free[machine]) + self.durations[job, place]
        self.job_free[job] = self.machine_free[machine] = end
        self.started[job] += 1
        # Each step pays what it adds to a lower bound, so an episode's rewards add up to -makespan / 10.
        bound = self.lower_bound()
        reward, self.paid = (self.paid - bound) / 10, bound
        done = not self.action_masks().any()
        return self.observe(), reward, done, False, {"makespan": self.job_free.max()} if done else {}

    def lower_bound(self) -> float:
        waiting = self.durations * (np.arange(self.machines) >= self.started[:, None])
        machine_load = np.bincount(self.routes.ravel(), waiting.ravel(), self.machines)
        return max((self.job_free + waiting.sum(axis=1)).max(), (self.machine_free + machine_load).max())

    def observe(self) -> dict[str, np.ndarray]:
        place = np.arange(self.machines) - self.started[:, None]
        start = np.maximum(self.job_free[:, None], self.machine_free[self.routes])
        wait = start - start[place == 0].min(initial=start.max())
        features = [place == 0, place >= 0, self.durations / 10, self.work_left / 20, wait / 10]
        nodes = np.stack(features, axis=-1) * (place >= 0)[..., None]
        return {"nodes": nodes.reshape(-1, len(features)).astype(np.float32), "edges": self.edges}


def random_makespans(episodes: int = 1000) -> np.ndarray:
    env, generator, found = JobShop(), np.random.default_rng(0), []
    for seed in range(episodes):
        _, info = env.reset(seed=seed)
        while "makespan" not in info:
            *_, info = env.step(generator.choice(np.flatnonzero(env.action_masks())))
        found.append(info["makespan"])
    return np.array(found)


if __name__ == "__main__":
    makespans = random_makespans()
    print(f"{makespans.mean():.1f} ± {makespans.std() / len(makespans) ** 0.5:.1f} (standard error)")

"""Records what an env gave and took while `predict` played, which an exported policy must repeat."""

from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import VecEnv

from seedbed.runners.sb3.envs.core import core_of
from seedbed.runners.sb3.envs.normalising import parts_of
from seedbed.runners.sb3.envs.teams.rows import Rows
from seedbed.runners.sb3.model.agents import uses_masks

# The names of the file's inputs, and of its first output.
OBSERVATION, PLAYER, MASK, ACTION = "observation", "player", "action_mask", "action"


def name_of(name: str, key: str | None) -> str:
    return name if key is None else f"{name}.{key}"


class Tap(gym.Wrapper[Any, Any, Any, Any]):
    """Lies between the env and all that is the agent's, and keeps the last observation and action that passed."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.view: Any = env.unwrapped
        rows = getattr(self.view, "rows", None)
        # Only a team has them.
        self.rows = rows if isinstance(rows, Rows) else None
        self.seedbed_tap = self

    def own_spaces(self) -> tuple[Any, Any]:
        """The spaces of observations and actions, which for a team are one player's."""
        if self.rows:
            return self.rows.padding.spaces[self.rows.players[0]], self.rows.layout.action_space
        return self.observation_space, self.action_space

    def reset(self, **arguments: Any) -> Any:
        self.observation, info = self.env.reset(**arguments)
        return self.observation, info

    def step(self, action: Any) -> Any:
        self.actions = deepcopy(action if self.rows else [action])
        self.observation, *rest = self.env.step(action)
        return self.observation, *rest

    def inputs(self, row: int) -> dict[str, np.ndarray]:
        """The file's inputs for what a copy of the vector env sees now, as a batch of one."""
        found, observation = {}, self.observation
        if self.rows:
            observation, _ = self.view.match.observe(self.rows.players[row])
        for key, space in parts_of(self.own_spaces()[0]).items():
            found[name_of(OBSERVATION, key)] = np.array(parts_of(observation)[key], space.dtype).reshape(
                1, *space.shape
            )
        if self.rows and self.rows.padding.ids:
            found[PLAYER] = np.array([row], np.int64)
        return found


class Decision(NamedTuple):
    """One action of one copy of the vector env."""

    row: int
    is_first: bool
    inputs: dict[str, np.ndarray]
    # As the env got it.
    action: np.ndarray
    # Of the call of `predict` that chose it.
    arguments: dict[str, Any]
    predicted: np.ndarray


def record_decisions(model: Any, env: VecEnv, tap: Tap, steps: int) -> list[Decision]:
    """Plays with deterministic actions, and leaves out the players that are not to move."""
    decisions = []
    observations, state = env.reset(), None
    dones = np.ones(env.num_envs, bool)
    is_first = dones.copy()
    for _ in range(steps):
        arguments = {"observation": deepcopy(observations), "state": state, "episode_start": dones}
        waiting = core_of(env).will_idle
        inputs = {row: tap.inputs(row) for row in range(env.num_envs) if waiting is None or not waiting[row]}
        if uses_masks(model):
            masks = arguments["action_masks"] = get_action_masks(env)
            for row in inputs:
                inputs[row][MASK] = np.array(masks[row], bool).reshape(1, -1)
        actions, state = model.predict(**arguments, deterministic=True)
        observations, _, dones, _ = env.step(actions)
        for row in inputs:
            taken = np.asarray(tap.actions[row])
            decisions.append(Decision(row, is_first[row], inputs[row], taken, arguments, actions[row]))
            is_first[row] = False
        is_first |= dones
    return decisions


@torch.no_grad()
def is_tie(model: Any, decision: Decision, other: np.ndarray) -> bool:
    """Whether `predict` itself takes another whole-numbered action once its weights are off by a rounding error."""

    def action() -> np.ndarray:
        predicted = model.predict(**decision.arguments, deterministic=True)[0][decision.row]
        # The env's actions may have a `start`.
        return decision.action + np.rint(predicted) - np.rint(decision.predicted)

    weights = deepcopy(model.policy.state_dict())
    is_found = False
    for _ in range(32):
        if not np.array_equal(action(), decision.action):
            return False  # It varies by itself.
        for parameter in model.policy.parameters():
            parameter *= 1 + 1e-6 * torch.randn_like(parameter)
        is_found |= np.array_equal(action(), other)
        model.policy.load_state_dict(weights)
    return is_found

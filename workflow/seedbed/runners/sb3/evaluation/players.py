"""Policies that do not learn, for `algo: fixed` and for games. Checkpoints hold the players' attributes by name."""

import copy
import inspect
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule

from seedbed.errors import UserError
from seedbed.runners.sb3.randomness import own_generators


def saved_network(path: str) -> tuple[Any, dict[str, Any]]:
    """The network in an SB3 zip, and the attributes of its algorithm, which need not be named or built."""
    with own_generators(0):
        try:
            data, parameters, _ = load_from_zip_file(path, device="cpu")
            assert data is not None
            policy_class = data["policy_class"]
            arguments = dict(data["policy_kwargs"])
        except (ValueError, KeyError, AssertionError):
            raise UserError(f"{path} is no SB3 model. Give a file that `model.save` wrote.") from None
        if data.get("use_sde"):
            arguments["use_sde"] = True
        network = policy_class(data["observation_space"], data["action_space"], ConstantSchedule(0.0), **arguments)
    network.load_state_dict(parameters["policy"])
    network.set_training_mode(False)
    return network, data


def are_alike(first: spaces.Space[Any], second: spaces.Space[Any]) -> bool:
    """Whether two observation spaces have one kind and size. SB3 moves an image's channels, so shapes may differ."""
    return type(first) is type(second) and spaces.flatdim(first) == spaces.flatdim(second)


class RandomPlayer:
    """Plays one episode with random legal actions."""

    def __init__(self, action_space: spaces.Space[Any], seed: int) -> None:
        self.action_space = copy.deepcopy(action_space)
        self.action_space.seed(seed)

    def act(self, observation: Any, mask: np.ndarray | None) -> Any:
        if mask is None:
            return self.action_space.sample()
        mask = mask.astype(np.int8)
        # MaskablePPO's masks for several choices stand in one row.
        if isinstance(self.action_space, spaces.MultiDiscrete):
            return self.action_space.sample(mask=tuple(np.split(mask, np.cumsum(self.action_space.nvec)[:-1])))
        if isinstance(self.action_space, spaces.MultiBinary):
            allows_0, allows_1 = mask.reshape(-1, 2).T
            # For Gymnasium, 0 and 1 force a bit, and 2 leaves it free.
            return self.action_space.sample(mask=np.where(allows_0 & allows_1, 2, allows_1).astype(np.int8))
        return self.action_space.sample(mask=mask)


class ScriptedPlayer:
    """Plays one episode with a function of the observation, and of the mask if it takes two arguments.

    A script that is a class is made anew for the episode.
    """

    def __init__(self, script: Any, seed: int) -> None:
        self.generator = np.random.default_rng(seed)
        with own_generators(seed):
            self.script = script() if isinstance(script, type) else script
        self.takes_mask = len(inspect.signature(self.script).parameters) > 1

    def act(self, observation: Any, mask: np.ndarray | None) -> Any:
        with own_generators(int(self.generator.integers(2**31))):
            if self.takes_mask:
                return self.script(observation, mask)
            return self.script(observation)

"""Frozen policies that play a role. All their chance comes from the seed of the episode."""

import copy
import inspect
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import StackedObservations

from seedbed.errors import UserError
from seedbed.selfplay.match import Match, split_mask
from seedbed.training.agents import load_statistics
from seedbed.training.randomness import own_generators

# How a member acts, as plain data: {} for random play, {"scripted": ...} or {"model": ..., "normalize": ...}.
Policy = dict[str, Any]


@lru_cache(maxsize=256)
def _load(path: str, _sha256: str) -> tuple[Any, Any]:
    """The policy network alone, so that a file of any algorithm loads without naming it."""
    with own_generators(0):
        try:
            data, parameters, _ = load_from_zip_file(path, device="cpu")
            assert data is not None
            kind, arguments = data["policy_class"], dict(data["policy_kwargs"])
        except (ValueError, KeyError, AssertionError):
            raise UserError(f"{path} is no SB3 model. Give a file that `model.save` wrote.") from None
        if data.get("use_sde"):
            arguments["use_sde"] = True
        policy = kind(data["observation_space"], data["action_space"], ConstantSchedule(0.0), **arguments)
    policy.load_state_dict(parameters["policy"])
    policy.set_training_mode(False)
    return policy, load_statistics(Path(path))


class _RandomPlayer:
    def __init__(self, actions: spaces.Space[Any], seed: int) -> None:
        self.actions = copy.deepcopy(actions)
        self.actions.seed(seed)

    def act(self, observation: Any, mask: np.ndarray | None) -> Any:
        return self.actions.sample() if mask is None else self.actions.sample(mask=mask.astype(np.int8))


class _ScriptedPlayer:
    """A function of the observation, and of the mask if it takes two arguments. A class is made anew each episode."""

    def __init__(self, script: Any, seed: int) -> None:
        self.generator = np.random.default_rng(seed)
        with own_generators(seed):
            self.script = script() if isinstance(script, type) else script
        self.takes_mask = len(inspect.signature(self.script).parameters) > 1

    def act(self, observation: Any, mask: np.ndarray | None) -> Any:
        with own_generators(int(self.generator.integers(2**31))):
            return self.script(observation, mask) if self.takes_mask else self.script(observation)


class _ModelPlayer:
    def __init__(self, policy: Policy, seen: Any, deterministic: bool, seed: int) -> None:
        self.network, self.statistics = _load(policy["model"]["path"], policy["model"]["sha256"])
        self.deterministic, self.started = deterministic, False
        self.stack = StackedObservations(1, policy["frame_stack"], seen) if "frame_stack" in policy else None
        self.takes_mask = "action_masks" in inspect.signature(self.network.predict).parameters
        self.generator_state = torch.Generator().manual_seed(seed).get_state()
        self.memory = None

    def act(self, observation: Any, mask: np.ndarray | None) -> Any:
        batch: Any = (
            {k: np.asarray(v)[None] for k, v in observation.items()}
            if isinstance(observation, dict)
            else np.asarray(observation)[None]
        )
        if self.statistics is not None:
            batch = self.statistics.normalize_obs(batch)
        if self.stack is not None:
            batch = self.stack.update(batch, np.array([False]), [{}])[0] if self.started else self.stack.reset(batch)
        masks = {"action_masks": mask} if self.takes_mask else {}
        learners_state = torch.get_rng_state()
        torch.set_rng_state(self.generator_state)
        explorer = getattr(self.network, "actor", self.network)
        if getattr(explorer, "use_sde", False):
            explorer.reset_noise()
        actions, self.memory = self.network.predict(
            batch, self.memory, np.array([not self.started]), self.deterministic, **masks
        )
        self.generator_state, self.started = torch.get_rng_state(), True
        torch.set_rng_state(learners_state)
        return actions[0]


class MixturePolicy:
    """Plays a role with one member for each episode, drawn by weight. Call `reset` as an episode begins."""

    def __init__(self, match: Match, role: str, members: list[tuple[Policy, float]], deterministic: bool) -> None:
        self._policies = [policy for policy, _ in members]
        self._weights = np.array([weight for _, weight in members]) / sum(weight for _, weight in members)
        self._seen, self._actions = match.observation_space(role), match.action_space(role)
        self._deterministic = deterministic
        self._generator = np.random.default_rng(0)
        self._player: Any = None

    def reset(self, seed: int | None = None) -> None:
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        policy = self._policies[self._generator.choice(len(self._policies), p=self._weights)]
        seed = int(self._generator.integers(2**31))
        if "model" in policy:
            self._player = _ModelPlayer(policy, self._seen, self._deterministic, seed)
        else:
            self._player = _ScriptedPlayer(policy["scripted"], seed) if policy else _RandomPlayer(self._actions, seed)

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The action for one observation, as the PettingZoo env gives it."""
        if self._player is None:
            self.reset()
        return self._player.act(*split_mask(observation, action_mask))


def check_model(policy: Policy, match: Match, role: str, masked: bool) -> None:
    path = policy["model"]["path"]
    network, _ = _load(path, policy["model"]["sha256"])
    seen: Any = match.observation_space(role)
    seen = (
        StackedObservations(1, policy["frame_stack"], seen).stacked_observation_space
        if "frame_stack" in policy
        else seen
    )
    alike = type(seen) is type(network.observation_space) and spaces.flatdim(seen) == spaces.flatdim(
        network.observation_space
    )
    if not alike or network.action_space != match.action_space(role):
        raise UserError(
            f"{path} sees {network.observation_space} and acts in {network.action_space}, but {role} has the spaces "
            f"{seen} and {match.action_space(role)}. Give a model that was trained in this role."
        )
    if masked and "action_masks" not in inspect.signature(network.predict).parameters:
        raise UserError(f"{path} cannot follow the game's action masks. Give a MaskablePPO model.")

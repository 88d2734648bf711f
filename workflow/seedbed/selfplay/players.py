"""Frozen policies that play a role. All their chance comes from the seed of the episode.

Checkpoints hold the attributes of these classes by name.
"""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import StackedObservations, VecNormalize

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import normalises_last
from seedbed.runners.sb3.envs.faults import observation_check
from seedbed.runners.sb3.envs.integer_actions import as_floats
from seedbed.runners.sb3.evaluation.players import RandomPlayer, ScriptedPlayer, are_alike, saved_network
from seedbed.runners.sb3.files import wrapper_stats_file
from seedbed.runners.sb3.model.agents import load_statistics, uses_masks
from seedbed.runners.sb3.model.warm_start import require_statistics
from seedbed.selfplay.game import Policy
from seedbed.selfplay.match import Match, split_mask


def load_network(policy: Policy) -> tuple[Any, VecNormalize | None]:
    """The network of a member that is a saved model, and its normalisation."""
    return _load_once(policy["model"]["path"], policy["model"]["sha256"])


@lru_cache(maxsize=256)
def _load_once(path: str, _sha256: str) -> tuple[Any, VecNormalize | None]:
    network, _ = saved_network(path)
    return network, load_statistics(Path(path))


class ModelPlayer:
    """Plays one episode with a saved model, which sees as it did in training."""

    def __init__(self, policy: Policy, observation_space: Any, deterministic: bool, seed: int) -> None:
        # The way to the network and not the network itself, which would go into each checkpoint.
        self.load = partial(load_network, policy)
        network, _ = self.load()
        self.takes_mask = uses_masks(network)
        self.deterministic = deterministic
        self.stack = _frame_stack(policy, observation_space)
        self.generator_state = torch.Generator().manual_seed(seed).get_state()
        self.started = False
        # A recurrent network's hidden state.
        self.memory = None

    def act(self, observation: Any, mask: np.ndarray | None) -> Any:
        network, statistics = self.load()
        batch = self._as_in_training(observation, statistics)
        masks = {"action_masks": mask} if self.takes_mask else {}
        episode_starts = np.array([not self.started])

        training_generator_state = torch.get_rng_state()
        torch.set_rng_state(self.generator_state)
        explorer = getattr(network, "actor", network)
        if getattr(explorer, "use_sde", False):
            explorer.reset_noise()
        [action], self.memory = network.predict(batch, self.memory, episode_starts, self.deterministic, **masks)
        self.generator_state = torch.get_rng_state()
        torch.set_rng_state(training_generator_state)

        self.started = True
        return action

    def _as_in_training(self, observation: Any, statistics: VecNormalize | None) -> Any:
        """The observation as a batch of one, normalised and stacked."""
        batch: Any
        if isinstance(observation, dict):
            batch = {key: np.asarray(value)[None] for key, value in observation.items()}
        else:
            batch = np.asarray(observation)[None]
        if statistics is None:
            return self._stacked(batch)
        if self.stack is not None and normalises_last(statistics, self.stack.observation_space):
            return statistics.normalize_obs(self._stacked(batch))
        return self._stacked(statistics.normalize_obs(batch))

    def _stacked(self, batch: Any) -> Any:
        if self.stack is None:
            return batch
        if not self.started:
            return self.stack.reset(batch)
        stacked, _ = self.stack.update(batch, dones=np.array([False]), infos=[{}])
        return stacked


class MixturePolicy:
    """Plays a role with one member for each episode, drawn by weight. Call `reset` as an episode begins."""

    def __init__(self, match: Match, role: str, members: list[tuple[Policy, float]], deterministic: bool) -> None:
        weights = [weight for _, weight in members]
        self._policies = [policy for policy, _ in members]
        self._weights = np.array(weights) / sum(weights)
        self._observation_space = match.observation_space(role)
        self._action_space = match.action_space(role)
        self._deterministic = deterministic
        self._generator = np.random.default_rng(0)
        self._player: Any = None

    def reset(self, seed: int | None = None) -> None:
        """Draws the member for the next episode.

        :param seed: seeds this draw and the later ones. None goes on from the last.
        """
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        policy = self._policies[self._generator.choice(len(self._policies), p=self._weights)]
        player_seed = int(self._generator.integers(2**31))
        if "model" in policy:
            self._player = ModelPlayer(policy, self._observation_space, self._deterministic, player_seed)
        elif "scripted" in policy:
            self._player = ScriptedPlayer(policy["scripted"], player_seed)
        else:
            self._player = RandomPlayer(self._action_space, player_seed)

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """Chooses the action of this episode's member.

        :param observation: one observation of the role, as the PettingZoo env returns it.
        :param action_mask: which actions are legal, if the observation does not hold that.
        :return: an action for the env's `step`.
        """
        if self._player is None:
            self.reset()
        observation, mask = split_mask(observation, action_mask)
        if isinstance(self._player, ModelPlayer) and (fault := observation_check(self._observation_space)(observation)):
            raise UserError(f"The game's env gave a member {fault.value}. Correct the env or its observation_space.")
        return self._player.act(observation, mask)


def check_model(policy: Policy, match: Match, role: str, masked: bool) -> None:
    """Raises UserError if a saved model cannot play the role. `masked` says that the game has action masks."""
    path = policy["model"]["path"]
    network, _ = load_network(policy)
    observation_space, action_space = match.observation_space(role), match.action_space(role)
    stack = _frame_stack(policy, observation_space)
    if stack is not None:
        observation_space = stack.stacked_observation_space
    acts_alike = as_floats(network.action_space) == as_floats(action_space)
    if not (acts_alike and are_alike(observation_space, network.observation_space)):
        raise UserError(
            f"{path} sees {network.observation_space} and acts in {network.action_space}, but {role} has the spaces "
            f"{observation_space} and {action_space}. Give a model that was trained in this role."
        )
    if masked and not uses_masks(network):
        raise UserError(f"{path} cannot follow the game's action masks. Give a MaskablePPO model.")
    require_statistics(Path(path))
    if wrapper_stats_file(Path(path)).exists():
        raise UserError(
            f"{path} was trained under wrappers with statistics, which a role cannot have. "
            "Give a model that was trained in this role."
        )


def _frame_stack(policy: Policy, observation_space: Any) -> StackedObservations[Any] | None:
    if "frame_stack" not in policy:
        return None
    return StackedObservations(1, policy["frame_stack"], observation_space)

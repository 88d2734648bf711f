"""Frozen policies that play a role. All their chance comes from the seed of the episode.

Checkpoints hold the attributes of these classes by name.
"""

from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from stable_baselines3.common.vec_env import StackedObservations, VecNormalize

from seedbed.errors import UserError, truncated_list
from seedbed.runners.sb3.envs.faults import observation_check
from seedbed.runners.sb3.envs.integer_actions import as_floats
from seedbed.runners.sb3.envs.normalising import normalises_last
from seedbed.runners.sb3.envs.teams.multi_player import split_mask
from seedbed.runners.sb3.envs.teams.padding import Padding
from seedbed.runners.sb3.evaluation.players import RandomPlayer, ScriptedPlayer, are_alike, saved_network
from seedbed.runners.sb3.files import wrapper_stats_file
from seedbed.runners.sb3.model.agents import load_statistics, uses_masks
from seedbed.runners.sb3.model.state_critic import drop_state, space_to_act_on
from seedbed.runners.sb3.model.warm_start import require_statistics
from seedbed.selfplay.game import Policy
from seedbed.selfplay.match import Match


def load_network(policy: Policy) -> tuple[Any, VecNormalize | None]:
    """The network of a member that is a saved model, and its normalisation."""
    return _load_once(policy["model"]["path"], policy["model"]["sha256"])


@lru_cache(maxsize=256)
def _load_once(path: str, _sha256: str) -> tuple[Any, VecNormalize | None]:
    network, _ = saved_network(path)
    return network, drop_state(load_statistics(Path(path)))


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
    """Plays a role with one member for each episode, drawn by weight. Call `reset` as an episode begins.

    Each of the role's players has an instance of that member, with its own memory.
    """

    # Set only for several players, or for models that see ids: a resumed run compares the attributes that it stored.
    _team_spaces: dict[str, tuple[Space[Any], Space[Any]]] | None = None
    _padding: Padding | None = None
    _member = 0

    def __init__(self, match: Match, role: str, members: list[tuple[Policy, float]], deterministic: bool) -> None:
        weights = [weight for _, weight in members]
        self._policies = [policy for policy, _ in members]
        self._weights = np.array(weights) / sum(weights)
        spaces = {name: (match.observation_space(name), match.action_space(name)) for name in match.players_of(role)}
        self._observation_space, self._action_space = next(iter(spaces.values()))
        self._deterministic = deterministic
        self._generator = np.random.default_rng(0)
        # This episode's instance, or with `_team_spaces` a dict of each player's.
        self._player: Any = None
        has_ids = any("ids" in policy for policy in self._policies)
        if len(spaces) > 1 or has_ids:
            self._team_spaces = spaces
            # Scripts take their own observations, which need not be fit for padding.
            if any("model" in policy for policy in self._policies):
                self._padding = Padding(match, list(spaces), has_ids)
                self._observation_space = self._padding.space

    def reset(self, seed: int | None = None) -> None:
        """Draws the member for the next episode.

        :param seed: seeds this draw and the later ones. None goes on from the last.
        """
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        member = int(self._generator.choice(len(self._policies), p=self._weights))
        if self._team_spaces is None:
            self._player = self._instance(member, self._action_space)
        else:
            self._member, self._player = member, {}

    def forget(self, players: Iterable[str]) -> None:
        """Drops the memory of a team's players who have ended, so that one who joins again starts as in training."""
        if self._team_spaces is not None:
            for player in players:
                self._player.pop(player, None)

    def _instance(self, member: int, action_space: Space[Any]) -> Any:
        policy, seed = self._policies[member], int(self._generator.integers(2**31))
        if "model" in policy:
            return ModelPlayer(policy, self._observation_space, self._deterministic, seed)
        if "scripted" in policy:
            return ScriptedPlayer(policy["scripted"], seed)
        return RandomPlayer(action_space, seed)

    def act(self, observation: Any, action_mask: Any = None, player: str | None = None) -> Any:
        """Chooses the action of this episode's member.

        :param observation: one player's observation, as the PettingZoo env returns it.
        :param action_mask: which actions are legal, if the observation does not hold that.
        :param player: whose observation it is. A role of one player needs none.
        :return: an action for the env's `step`.
        """
        if self._player is None:
            self.reset()
        instance, space = self._player, self._observation_space
        if self._team_spaces is not None:
            player = _one_of(list(self._team_spaces), player)
            space, action_space = self._team_spaces[player]
            if player not in self._player:
                self._player[player] = self._instance(self._member, action_space)
            instance = self._player[player]
        observation, mask = split_mask(observation, action_mask)
        if isinstance(instance, ModelPlayer):
            if fault := observation_check(space)(observation):
                raise UserError(
                    f"The game's env gave a member {fault.value}. Correct the env or its observation_space."
                )
            if self._padding is not None:
                observation = self._padding(str(player), observation)
        return instance.act(observation, mask)


def _one_of(players: list[str], player: str | None) -> str:
    if player is None and len(players) == 1:
        return players[0]
    if str(player) not in players:
        raise UserError(f"This role needs `player=` with one of {truncated_list(players)}, and not {player}.")
    return str(player)


def check_model(policy: Policy, match: Match, role: str, masked: bool) -> None:
    """Raises UserError if a saved model cannot play the role. `masked` says that the game has action masks."""
    path = policy["model"]["path"]
    network, _ = load_network(policy)
    players = match.players_of(role)
    observation_space = Padding(match, players, "ids" in policy).space
    stack = _frame_stack(policy, observation_space)
    if stack is not None:
        observation_space = stack.stacked_observation_space
    seen = space_to_act_on(network)
    for action_space in map(match.action_space, players):
        if as_floats(network.action_space) != as_floats(action_space) or not are_alike(observation_space, seen):
            raise UserError(
                f"{path} sees {seen} and acts in {network.action_space}, but {role} has the spaces "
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
    _, statistics = load_network(policy)
    if statistics is not None and not normalises_last(statistics, observation_space):
        observation_space = statistics.observation_space  # It holds fractions where the env's holds integers.
    return StackedObservations(1, policy["frame_stack"], observation_space)

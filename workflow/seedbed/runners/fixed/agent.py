"""`algo: fixed`: a random, scripted or saved policy, with as much of an SB3 model's interface as playing needs."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.save_util import load_from_zip_file, save_to_zip_file
from stable_baselines3.common.vec_env import VecEnv

from seedbed.errors import UserError
from seedbed.runners.fixed.spec import RANDOM_POLICY
from seedbed.runners.sb3.envs.core import core_of
from seedbed.runners.sb3.envs.integer_actions import as_floats, exact_action_space, is_integer_box, rounded
from seedbed.runners.sb3.envs.teams.vec_env import TeamVecEnv
from seedbed.runners.sb3.envs.wrapper_stats import load_wrapper_stats
from seedbed.runners.sb3.evaluation.players import RandomPlayer, ScriptedPlayer, are_alike, saved_network
from seedbed.runners.sb3.model.agents import TrainedModel, load_statistics, uses_masks
from seedbed.runners.sb3.model.state_critic import drop_state, space_to_act_on
from seedbed.runners.sb3.model.warm_start import require_statistics
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.usercode.importing import import_object
from seedbed.usercode.modules import use_working_directory

# In the zip of a random or scripted policy, the key of its name. A saved policy's zip is a copy of the user's.
_NAME = "fixed_policy"


class FixedAgent:
    """What the trainer and the evaluations take for the model of a fixed policy."""

    num_timesteps = 0
    takes_action_masks: bool
    policy: Any
    action_space: spaces.Space[Any]
    # Only while the trainer has it.
    env: VecEnv

    @staticmethod
    def for_run(spec: Sb3Spec, env: VecEnv) -> "FixedAgent":
        """The run's agent, after one test action. Raises UserError if it does not fit the env."""
        has_masks = env.has_attr("action_masks")
        agent: Any
        if spec.init_from:
            agent = _saved(Path(spec.init_from["model"]["path"]))
            agent.require_fit(env, has_masks)
            require_statistics(agent.path)
        else:
            agent = RuleAgent(spec.policy, exact_action_space(env), has_masks)
            agent.plays_on(env)
            observations = env.reset()
            agent.predict(observations, action_masks=get_action_masks(env) if uses_masks(agent) else None)
        agent.env = env
        return agent

    @staticmethod
    def load(path: Path, **_: Any) -> "FixedAgent":
        """Opens what `save` wrote."""
        with zipfile.ZipFile(path) as archive:
            is_a_rule = _NAME in json.loads(archive.read("data"))
        if not is_a_rule:
            return _saved(path)
        data: Any = load_from_zip_file(path, device="cpu")[0]
        return RuleAgent(data[_NAME], data["action_space"], data["has_masks"])

    def with_statistics(self) -> TrainedModel:
        """The agent, with the statistics through which it sees."""
        return TrainedModel(self, None, {})


class RuleAgent(FixedAgent):
    """A random or scripted policy. Its `state` is a player for each env, which lasts for an episode."""

    def __init__(self, name: str, action_space: spaces.Space[Any], has_masks: bool) -> None:
        self.name = name
        # A team has `action_masks` whatever its actions are.
        self.takes_action_masks = has_masks and not isinstance(action_space, spaces.Box)
        self.action_space = action_space
        self.policy = torch.nn.Module()  # It has no weights.
        self.script = None
        self.team: TeamVecEnv | None = None
        if name != RANDOM_POLICY:
            self.script = import_object(name)
            if not callable(self.script):
                raise UserError(f"policy: {name} must be a function of the observation, or a class of such objects.")

    def plays_on(self, env: VecEnv) -> None:
        """From now on, a team's player is asked only when it is to move, since it has no observation otherwise."""
        core = core_of(env)
        self.team = core if isinstance(core, TeamVecEnv) else None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> Any:
        """An action for each env, and the players."""
        observations = observation
        if isinstance(observation, dict):
            observations = [dict(zip(observation, row, strict=True)) for row in zip(*observation.values(), strict=True)]
        idle = self.team.will_idle if self.team else None
        players, actions = [], []
        for index, seen in enumerate(observations):
            starts = state is None or (episode_start is not None and episode_start[index])
            player = None if starts else state[index]
            if idle is not None and idle[index]:
                actions.append(np.zeros(self.action_space.shape or (), self.action_space.dtype))
            else:
                # Each evaluation seeds the space.
                player = player or self.new_player(int(self.action_space.np_random.integers(2**31)))
                mask = None if action_masks is None else np.asarray(action_masks[index])
                actions.append(self._checked(player.act(seen, mask)))
            players.append(player)
        return np.array(actions), players

    def new_player(self, seed: int) -> RandomPlayer | ScriptedPlayer:
        if self.script is None:
            return RandomPlayer(self.action_space, seed)
        return ScriptedPlayer(self.script, seed)

    def _checked(self, action: Any) -> Any:
        space = self.action_space
        try:
            given = np.asarray(action)
        except ValueError:  # Such as an action and a state.
            given = np.asarray(None)
        if given.dtype.kind in "biuf" and given.size == np.prod(space.shape or ()):
            given = given.reshape(space.shape or ())
            if is_integer_box(space):
                given = rounded(given, space)
            elif isinstance(space, spaces.Box):
                given = np.clip(given, space.low, space.high).astype(space.dtype)
            if np.isfinite(given).all() and (given.astype(space.dtype) == given).all():
                given = given.astype(space.dtype)
                if space.contains(given):
                    return given
        raise UserError(f"policy: {self.name} returned {action!r}. Return one action of {space}.")

    def save(self, archive: io.BytesIO) -> None:
        data = {_NAME: self.name, "action_space": self.action_space, "has_masks": uses_masks(self)}
        save_to_zip_file(archive, data, params={"policy": {}})


class _Saved(FixedAgent):
    """The network of a saved model of any algorithm."""

    def __init__(self, path: Path, network: Any, attributes: dict[str, Any]) -> None:
        self.path = path
        self.policy = network
        self.takes_action_masks = uses_masks(network)
        self.action_space = network.action_space
        # DQN and QR-DQN explore in the algorithm, and not in the network.
        self.exploration_rate = attributes.get("exploration_rate", 0.0)
        explorer = getattr(network, "actor", network)
        if getattr(explorer, "use_sde", False):
            explorer.reset_noise()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> Any:
        if self.takes_action_masks:
            return self.policy.predict(observation, state, episode_start, deterministic, action_masks)
        actions, state = self.policy.predict(observation, state, episode_start, deterministic)
        if self.exploration_rate and not deterministic and np.random.rand() < self.exploration_rate:
            actions = np.reshape([self.action_space.sample() for _ in range(actions.size)], actions.shape)
        return actions, state

    def require_fit(self, env: VecEnv, has_masks: bool) -> None:
        if uses_masks(self) and not has_masks:
            raise UserError(f"policy: {self.path} needs an env with a method action_masks().")
        fits = as_floats(self.action_space) == env.action_space
        try:
            self.policy.obs_to_tensor(env.reset())
        except (ValueError, AssertionError, KeyError, IndexError, AttributeError):
            fits = False
        seen = space_to_act_on(self.policy)
        if not fits or not are_alike(seen, env.observation_space):
            raise UserError(
                f"policy: {self.path} sees {seen} and acts in {self.action_space}, but the "
                f"env has {env.observation_space} and {env.action_space}. Give the agent the wrappers and "
                "frame_stack that the model was trained with, or keep it off this env with `only:`."
            )

    def with_statistics(self) -> TrainedModel:
        statistics = drop_state(load_statistics(self.path))
        if statistics is not None:
            # A loaded VecNormalize lacks these, and cannot be pickled again without them.
            statistics.class_attributes, statistics.returns = {}, np.zeros(1)
        return TrainedModel(self, statistics, load_wrapper_stats(self.path))

    def save(self, archive: io.BytesIO) -> None:
        archive.write(self.path.read_bytes())


def _saved(path: Path) -> _Saved:
    use_working_directory()  # The model may name the user's classes.
    network, attributes = saved_network(str(path))
    return _Saved(path, network, attributes)

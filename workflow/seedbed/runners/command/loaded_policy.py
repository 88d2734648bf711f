"""A script's `policy`, with as much of an SB3 model's interface as playing needs."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from seedbed.errors import UserError
from seedbed.runners.fixed.agent import RuleAgent
from seedbed.runners.sb3.envs.zero_based import start_of, with_start
from seedbed.runners.sb3.evaluation.players import ScriptedPlayer
from seedbed.runners.sb3.randomness import own_generators
from seedbed.runners.sb3.smoke_test.diagnosis import describe_failure
from seedbed.usercode.importing import import_object


def import_loader(name: str) -> Any:
    """Raises UserError unless it is a function of a folder and an env."""
    with _users_errors(name):
        loader = import_object(name)
    try:
        inspect.signature(loader).bind("folder", "env", **_keywords(loader, deterministic=True))
    except TypeError:
        raise UserError(f"policy: {name} must be a function with the parameters (folder, env).") from None
    return loader


class LoadedPolicy(RuleAgent):
    """Loads the policy anew for each episode, so that one with a memory starts each of them without any."""

    def __init__(self, name: str, folder: Path, env: gym.Env[Any, Any], has_masks: bool) -> None:
        self.loader = import_loader(name)
        super().__init__(name, env.action_space, has_masks)
        self.folder = folder.absolute()
        self.own_env = env
        self.deterministic = True
        self.players = None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> Any:
        """Without `state` and `episode_start`, the episodes of the last call go on."""
        self.deterministic = deterministic
        if state is None and episode_start is None:
            state = self.players
        # The vector env counts discrete values from 0, and the script has learned the env's own.
        if (start := start_of(self.own_env.observation_space)) is not None:
            observation = with_start(observation, start)
        with torch.no_grad(), _users_errors(self.name):
            actions, self.players = super().predict(observation, state, episode_start, deterministic, action_masks)
        if (start := start_of(self.action_space)) is not None:
            actions = actions - start
        return actions, self.players

    def new_player(self, seed: int) -> ScriptedPlayer:
        with own_generators(seed):
            policy = self.loader(self.folder, self.own_env, **_keywords(self.loader, self.deterministic))
        if not callable(policy):
            raise UserError(f"policy: {self.name} gave a {type(policy).__name__}. Return a function of an observation.")
        player = ScriptedPlayer(policy, seed)
        # A network or a `predict` has further parameters, which are no mask.
        player.takes_mask = any("mask" in name for name in list(inspect.signature(player.script).parameters)[1:2])
        return player


def _keywords(loader: Any, deterministic: bool) -> dict[str, bool]:
    return {"deterministic": deterministic} if "deterministic" in inspect.signature(loader).parameters else {}


@contextmanager
def _users_errors(name: str) -> Iterator[None]:
    try:
        yield
    except SystemExit:
        raise UserError(
            f"policy: {name} ended Python. If it imports your script, move that script's work under "
            '`if __name__ == "__main__":`.'
        ) from None
    except ModuleNotFoundError as error:
        raise UserError(f"policy: {name} runs in Seedbed's own Python, where {describe_failure(error)}") from None
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"policy: {name}: {describe_failure(error, 'cannot play')}") from None

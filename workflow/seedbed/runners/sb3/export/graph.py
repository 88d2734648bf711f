"""All that lies between an env's observation and its action, as one torch module."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage
from torch import Tensor

from seedbed.runners.sb3.envs.core import layers
from seedbed.runners.sb3.envs.normalising import parts_of
from seedbed.runners.sb3.envs.teams.critic_state import OWN_KEY
from seedbed.runners.sb3.envs.teams.padding import ID_KEY, Padding
from seedbed.runners.sb3.envs.zero_based import start_of, zero_based_space
from seedbed.runners.sb3.export.episodes import ACTION, MASK, OBSERVATION, PLAYER, Tap, name_of
from seedbed.runners.sb3.model.state_critic import STATE_CRITIC_POLICIES

# Before the name of an input, it names the output that has that input's value for the next step.
NEXT = "next_"
_FRAMES = "frames"
_LSTM = ("lstm_hidden", "lstm_cell")

# An observation by its keys. One that is no dict has the key None.
Parts = dict[Any, Tensor]


class PolicyGraph(torch.nn.Module):
    """Does what a run's vector env and `predict` do. Each input and output has the batch as its first axis.

    :param env: as `evaluation_envs` makes it, with none of the config's vector wrappers.
    """

    def __init__(self, policy: Any, env: VecEnv, tap: Tap) -> None:
        super().__init__()
        self.policy = policy
        self.wrappers = layers(env)[-2::-1]
        self.observation_space, self.action_space = tap.own_spaces()
        self.padding = tap.rows.padding if tap.rows else None
        self.parts = parts_of(self.observation_space)
        # The inputs that carry what the policy remembers, as they are for one env at an episode's start.
        self.memory: dict[str, np.ndarray] = {}
        seen = self._as_the_env_gives({key: _zeros(part) for key, part in self.parts.items()}, torch.zeros(1).long())
        for wrapper in self.wrappers:
            if isinstance(wrapper, VecFrameStack):
                for key in seen:
                    self.memory[name_of(_FRAMES, key)] = np.zeros_like(_stack_of(wrapper, key).stacked_obs[:1])
        if isinstance(policy, RecurrentActorCriticPolicy):
            shape = (1, policy.lstm_actor.num_layers, policy.lstm_actor.hidden_size)
            self.memory |= {name: np.zeros(shape, np.float32) for name in _LSTM}

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        """The action, and then the next value of each entry of `memory`."""
        raw = {key: inputs[name_of(OBSERVATION, key)] for key in self.parts}
        seen = self._as_the_env_gives(raw, inputs.get(PLAYER))
        memory = {}
        for wrapper in self.wrappers:
            for key, part in seen.items():
                if isinstance(wrapper, VecNormalize):
                    seen[key] = _normalised(wrapper, key, part)
                elif isinstance(wrapper, VecFrameStack):
                    name = name_of(_FRAMES, key)
                    seen[key] = memory[name] = _stacked(_stack_of(wrapper, key), inputs[name], part)
                elif isinstance(wrapper, VecTransposeImage):
                    seen[key] = _transposed(part, parts_of(wrapper.observation_space)[key])
        expected = parts_of(self.policy.observation_space)
        seen = {key: _transposed(part, expected[key]) for key, part in seen.items()}
        observation = seen.get(None, seen)

        # `predict` takes NumPy's arrays, and SB3's own guide to exporting calls the method behind it.
        if isinstance(self.policy, RecurrentActorCriticPolicy):
            state = tuple(inputs[name].transpose(0, 1) for name in _LSTM)
            with _one_lstm_step(self.policy):
                action, state = self.policy._predict(observation, state, None, deterministic=True)  # type: ignore
            memory |= {name: part.transpose(0, 1) for name, part in zip(_LSTM, state, strict=True)}
        elif MASK in inputs:
            action = self.policy._predict(observation, deterministic=True, action_masks=inputs[MASK])
        else:
            action = self.policy._predict(observation, deterministic=True)
        return self._as_the_env_takes(action), *(memory[name] for name in self.memory)

    def output_names(self) -> list[str]:
        return [ACTION, *(NEXT + name for name in self.memory)]

    def _as_the_env_gives(self, raw: Parts, player: Any) -> Parts:
        """What the core vector env makes of an observation, without the state that only a critic sees."""
        seen = dict(raw)
        for key, space in self.parts.items():
            if (start := start_of(space)) is not None:
                seen[key] = raw[key].long() - torch.tensor(start).long()
        if self.padding and self.padding.ids:
            seen = self._with_id(seen, self.padding, player)
        if None in seen and isinstance(self.policy, STATE_CRITIC_POLICIES):
            return {OWN_KEY: seen[None]}
        return seen

    def _with_id(self, seen: Parts, padding: Padding, player: Tensor) -> Parts:
        one_hot = torch.eye(len(padding.ids))[player]
        if not padding.flattens:
            return seen | {ID_KEY: one_hot}
        flat: Any = preprocess_obs(seen[None], zero_based_space(self.observation_space), normalize_images=False)
        return {None: torch.cat([flat.reshape(player.shape[0], -1), one_hot], dim=1)}

    def _as_the_env_takes(self, action: Tensor) -> Tensor:
        own, space = self.policy.action_space, self.action_space
        action = action.reshape(-1, *own.shape)
        if isinstance(own, spaces.Box):
            low, high = torch.tensor(own.low), torch.tensor(own.high)
            if self.policy.squash_output:
                action = low + 0.5 * (action + 1.0) * (high - low)
            else:
                action = action.to(low.dtype).maximum(low).minimum(high)
            if space.dtype.kind != "f":
                action = action.round()
        elif (start := start_of(space)) is not None:
            action = action + torch.tensor(start).long()
        return action.to(_zeros(space).dtype)


def _zeros(space: Any) -> Tensor:
    """A batch of one value that the space holds, as far as its shape and its type go."""
    return torch.tensor(np.full((1, *space.shape), getattr(space, "start", 0), space.dtype))


def _normalised(wrapper: Any, key: str | None, part: Tensor) -> Tensor:
    if not wrapper.norm_obs or (key is not None and key not in wrapper.obs_rms):
        return part
    moments = wrapper.obs_rms if key is None else wrapper.obs_rms[key]
    # In float64, as VecNormalize does it: float32 would lose a small spread around a large mean.
    scaled = (part.double() - torch.tensor(moments.mean)) / torch.tensor(np.sqrt(moments.var + wrapper.epsilon))
    return scaled.float().clamp(-float(wrapper.clip_obs), float(wrapper.clip_obs))


def _stack_of(wrapper: VecFrameStack, key: str | None) -> Any:
    return wrapper.stacked_obs if key is None else wrapper.stacked_obs.sub_stacked_observations[key]


def _stacked(stack: Any, frames: Tensor, newest: Tensor) -> Tensor:
    axis = stack.stack_dimension
    kept = frames.narrow(axis, newest.shape[axis], frames.shape[axis] - newest.shape[axis])
    return torch.cat([kept, newest.to(frames.dtype)], dim=axis)


def _transposed(part: Tensor, space: spaces.Space[Any]) -> Tensor:
    """Moves an image's channels to the front, if the space has them there."""
    if is_image_space(space) and part.shape[1:] != space.shape:
        return part.permute(0, 3, 1, 2)
    return part


@contextmanager
def _one_lstm_step(policy: Any) -> Iterator[None]:
    """SB3 branches on the episodes' starts, which no graph can hold. Here the caller zeroes the state instead."""

    def step(features: Tensor, state: Any, _starts: None, lstm: torch.nn.LSTM) -> Any:
        output, state = lstm(features.unsqueeze(0), state)
        return output[0], state

    policy._process_sequence = step
    try:
        yield
    finally:
        del policy._process_sequence

"""How a spec plays an Atari game."""

import math
from dataclasses import dataclass

from seedbed.config.atari.games import atari_game
from seedbed.config.atari.wrappers import effects
from seedbed.config.schema.envs import Env
from seedbed.config.spec import RunSpec
from seedbed.config.validation import ConfigError


@dataclass(frozen=True)
class AtariProtocol:
    """The two settings in which Atari results most often differ."""

    # The fewest and the most frames in one step of the emulator.
    emulator_frames: tuple[int, int]
    # The emulator's steps in one action.
    wrapper_skip: int
    # The chance of repeating the last action, for each layer that does so.
    sticky_probabilities: tuple[float, ...]
    # False where a subclass of the user's may set other values than the config shows.
    is_certain: bool

    @property
    def frames(self) -> str:
        """The frames in one action, such as "4" or "8 to 16"."""
        fewest, most = (frames * self.wrapper_skip for frames in self.emulator_frames)
        return str(most) if fewest == most else f"{fewest} to {most}"


def atari_protocol(spec: RunSpec) -> AtariProtocol | None:
    """None for any other env, and for arguments that the emulator will refuse."""
    game = atari_game(spec.env_id)
    if game is None:
        return None
    match spec.env_kwargs.get("frameskip", game.frameskip):
        case int(frames):
            emulator_frames = (frames, frames)
        case [int(low), int(high)]:
            emulator_frames = (low, high - 1)
        case _:
            return None
    found = effects([*spec.env_wrappers, *spec.wrappers])
    sticky = [spec.env_kwargs.get("repeat_action_probability", game.sticky_probability)]
    sticky += [effect.sticky_probability for effect in found]
    return AtariProtocol(
        emulator_frames,
        wrapper_skip=math.prod(effect.frame_skip or 1 for effect in found),
        sticky_probabilities=tuple(probability for probability in sticky if probability),
        is_certain=not any(effect.is_subclass and effect.frame_skip for effect in found),
    )


def refuse_skipping_twice(spec: RunSpec, env: Env, place: str) -> None:
    """Two layers that each skip frames give scores unlike other papers'. `place` is the agent's."""
    protocol = atari_protocol(spec)
    if protocol is None or not protocol.is_certain or env.preset == "none":
        return
    skipping = [effect.name for effect in effects([*spec.env_wrappers, *spec.wrappers]) if (effect.frame_skip or 1) > 1]
    if protocol.emulator_frames != (1, 1):
        skipping.insert(0, "the emulator")
    if len(skipping) > 1:
        raise ConfigError(
            f"{place}: on {env.id}, an action would last {protocol.frames} frames, because {' and '.join(skipping)} "
            "each skip frames. Keep one of them. If you mean both, give the env `preset: none`."
        )

"""How a spec plays an Atari game, and warnings for the ways that give scores unlike other papers'."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from seedbed.config.atari_games import atari_game
from seedbed.config.atari_wrappers import effects
from seedbed.config.envs import Env
from seedbed.config.spec import RunSpec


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


def atari_warnings(spec: RunSpec, env: Env, env_name: str, place: str) -> Iterator[str]:
    """Warnings about one agent on one env. `place` is the agent's."""
    yield from _score_warnings(env, env_name)
    protocol = atari_protocol(spec)
    if protocol is None or not protocol.is_certain:
        return
    skipping = [effect.name for effect in effects([*spec.env_wrappers, *spec.wrappers]) if (effect.frame_skip or 1) > 1]
    emulator_skips = protocol.emulator_frames != (1, 1)
    if emulator_skips:
        skipping.insert(0, "the emulator")
    if len(skipping) > 1:
        if env.preset or not emulator_skips:
            fix = "Keep one of them."
        else:
            fix = f"For the usual 4, add `preset: atari` to envs.{env_name}."
        yield (
            f"{place}: on {env_name}, an action lasts {protocol.frames} frames, because {' and '.join(skipping)} "
            f"each skip frames. {fix}"
        )
    elif env.preset and not skipping:
        yield (
            f"{place}: on {env_name}, an action lasts 1 frame, because the preset leaves the skipping to the "
            "wrappers. For the usual 4, give them `frame_skip: 4`."
        )


def _score_warnings(env: Env, env_name: str) -> Iterator[str]:
    is_atari = atari_game(env.id) is not None
    for effect in effects(env.wrappers):
        faults = []
        if effect.ends_at_lost_life:
            faults.append("cover one life")
        # On other envs, Gymnasium's ClipReward is an ordinary part of a task.
        if effect.clips_rewards and (is_atari or effect.name != "ClipReward"):
            faults.append("sum clipped rewards")
        if not faults:
            continue
        fix = "move it to the agents' `wrappers`"
        if is_atari:
            fix = f"put `preset: atari` in its place, or {fix}"
        yield (
            f"envs.{env_name}.wrappers: with {effect.name} here, scores {' and '.join(faults)}. "
            f"For the raw scores of whole games, {fix}."
        )

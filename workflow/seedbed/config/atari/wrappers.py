"""What SB3's and Gymnasium's Atari wrappers do to frames and scores, as far as a config shows it."""

from dataclasses import dataclass
from typing import Any

from seedbed.config.algorithms.ancestry import library_classes
from seedbed.config.spec import Call, split_call

ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"


@dataclass(frozen=True)
class WrapperEffect:
    """What one wrapper does."""

    name: str
    # Shrinks the screen with OpenCV, which can be done only once.
    preprocesses: bool = False
    # The steps of its env in one of its own. None for a wrapper that has no such setting.
    frame_skip: int | None = None
    sticky_probability: float = 0.0
    ends_at_lost_life: bool = False
    clips_rewards: bool = False
    stacks_frames: bool = False
    # A subclass may pass other arguments to its base than the config shows.
    is_subclass: bool = False


def effects(wrappers: list[Call]) -> list[WrapperEffect]:
    """The effect of each of these wrappers that is, or extends, a known one."""
    found = []
    for path, arguments in map(split_call, wrappers):
        name = path.rpartition(".")[2]
        for base in library_classes(path):
            if fields := _fields(base, arguments):
                is_subclass = not path.startswith(("stable_baselines3.", "gymnasium."))
                found.append(WrapperEffect(name, is_subclass=is_subclass, **fields))
                break
    return found


def _fields(library_class: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The fields of an Effect. The fallbacks are the libraries' defaults."""

    def number(key: str, default: float) -> float:
        # The wrapper itself complains of any other value.
        value = arguments.get(key)
        return value if isinstance(value, int | float) else default

    match library_class:
        case "AtariWrapper":
            return {
                "preprocesses": True,
                "frame_skip": number("frame_skip", 4),
                "sticky_probability": number("action_repeat_probability", 0),
                "ends_at_lost_life": arguments.get("terminal_on_life_loss", True),
                "clips_rewards": arguments.get("clip_reward", True),
            }
        case "AtariPreprocessing":
            return {
                "preprocesses": True,
                "frame_skip": number("frame_skip", 4),
                "ends_at_lost_life": arguments.get("terminal_on_life_loss", False),
            }
        case "WarpFrame":
            return {"preprocesses": True}
        case "MaxAndSkipEnv" | "MaxAndSkipObservation":
            return {"frame_skip": number("skip", 4)}
        case "StickyActionEnv":
            return {"sticky_probability": number("action_repeat_probability", 0)}
        case "StickyAction":
            return {"sticky_probability": number("repeat_action_probability", 0)}
        case "EpisodicLifeEnv":
            return {"ends_at_lost_life": True}
        case "ClipRewardEnv" | "ClipReward":
            return {"clips_rewards": True}
        case "VecFrameStack" | "FrameStackObservation":
            return {"stacks_frames": True}
    return {}

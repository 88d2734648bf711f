"""What of an Atari game's settings ale-py's vector env can follow."""

from typing import Any

from seedbed.config.atari.games import atari_game
from seedbed.config.atari.wrappers import ATARI_WRAPPER
from seedbed.config.spec import RunSpec, split_call

# The arguments of `AtariWrapper` that a batched game takes, with their defaults.
_WRAPPER_ARGUMENTS = {
    "noop_max": 30,
    "frame_skip": 4,
    "screen_size": 84,
    "terminal_on_life_loss": True,
    "clip_reward": True,
}
_GAME_ARGUMENTS = ("frameskip", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode")


def wrapper_arguments(spec: RunSpec) -> dict[str, Any]:
    """Those of the spec's one wrapper, with their defaults."""
    [(_, arguments)] = map(split_call, spec.wrappers)
    return _WRAPPER_ARGUMENTS | arguments


def why_not_batched(spec: RunSpec) -> str | None:
    """Why ale-py's vector env would play a game otherwise than the spec says, if it would."""
    game = atari_game(spec.env_id)
    assert game
    if [split_call(call)[0] for call in spec.wrappers] != [ATARI_WRAPPER]:
        return "needs the preprocessing of `preset: atari`, and takes no other `wrappers`"
    for key in wrapper_arguments(spec).keys() - _WRAPPER_ARGUMENTS.keys():
        return f"does not take AtariWrapper's {key}"
    for key in spec.env_kwargs.keys() - _GAME_ARGUMENTS:
        return f"does not take {key} in `kwargs`"
    if spec.env_kwargs.get("frameskip", game.frameskip) != 1:
        return "takes no `frameskip` in `kwargs`, since AtariWrapper's `frame_skip` sets that"
    return None

"""Refuses the settings that a batched env cannot follow."""

from seedbed.config.atari.batched import why_not_batched
from seedbed.config.atari.games import atari_game
from seedbed.config.spec import RunSpec, split_call
from seedbed.config.validation import ConfigError


def check_batched(spec: RunSpec, place: str) -> None:
    """Holds the spec of a run or of one of its evaluations against its env, if that is batched."""
    if not spec.batched:
        return
    name = spec.env_id or spec.entry_point
    if "num_envs" in spec.env_kwargs:
        raise ConfigError(f"{place}: the agent's `n_envs` sets num_envs of {name}. Remove it from the env's arguments.")
    if atari_game(spec.env_id):
        if reason := why_not_batched(spec):
            raise ConfigError(f"{place}: with `batched: true`, {name} {reason}. Change that, or remove `batched`.")
    elif spec.wrappers:
        raise ConfigError(
            f"{place}.wrappers: {split_call(spec.wrappers[0])[0]} wraps one env, and {name} is batched. Use "
            "`vec_wrappers`, or remove `batched`."
        )

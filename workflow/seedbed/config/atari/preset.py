"""`preset: atari`, as ordinary settings."""

from typing import Any

from seedbed.config.algorithms.signatures import base_algo
from seedbed.config.atari.games import atari_game
from seedbed.config.atari.wrappers import ATARI_WRAPPER, effects
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.schema.envs import Env
from seedbed.config.spec import Call, split_call
from seedbed.config.validation import ConfigError

FRAMES_PER_ACTION = 4
_STACKED_FRAMES = 4


def apply_to_env(env: Env, place: str) -> None:
    """Gives an Atari game its `score_range`, and refuses wrappers of the env that spoil a game's score."""
    game = atari_game(env.id)
    if env.preset == "none":
        return
    if game is None and env.preset == "atari":
        raise ConfigError(
            f"{place}.preset: {env.id or env.entry_point} is no Atari id. "
            "Give one such as `id: ALE/Pong-v5` or `id: PongNoFrameskip-v4`, or remove the preset."
        )
    for effect in effects(env.wrappers):
        if effect.preprocesses and env.preset == "atari":
            raise ConfigError(
                f"{place}.wrappers: `preset: atari` preprocesses for each agent. "
                f"Remove {effect.name}, or move it to an agent's `wrappers`."
            )
        faults = ["cover one life"] if effect.ends_at_lost_life else []
        # On other envs, Gymnasium's ClipReward is an ordinary part of a task.
        if effect.clips_rewards and (game or effect.name != "ClipReward"):
            faults.append("sum clipped rewards")
        if faults:
            raise ConfigError(
                f"{place}.wrappers: with {effect.name} here, scores would {' and '.join(faults)}. For the raw scores "
                "of whole games, move it to an agent's `wrappers`. If you mean such scores, set `preset: none`."
            )
    if game:
        env.score_range = env.score_range or game.score_range


def agent_defaults(given: AgentSettings, algo: str, env: Env) -> dict[str, Any]:
    """The policy and the stack that fit what the config and the Zoo have `given`."""
    defaults: dict[str, Any] = {}
    observed = _env_arguments(given, env).get("obs_type", "rgb")
    if observed != "ram":
        defaults["policy"] = "CnnLstmPolicy" if base_algo(algo) == "recurrent_ppo" else "CnnPolicy"
    if not any(effect.stacks_frames for effect in effects([*env.wrappers, *given.wrappers, *given.vec_wrappers])):
        defaults["frame_stack"] = _STACKED_FRAMES
    return defaults


def apply_to_agent(settings: AgentSettings, env: Env) -> None:
    """Puts the preprocessing under the agent's wrappers, and leaves the skipping of frames to one layer."""
    arguments = _env_arguments(settings, env)
    declines = "wrappers" in settings.model_fields_set and not settings.wrappers
    has_its_own = any(effect.preprocesses for effect in effects(settings.wrappers))
    # SB3's wrapper takes only colour screens.
    if not declines and not has_its_own and arguments.get("obs_type", "rgb") == "rgb":
        settings.wrappers = [ATARI_WRAPPER, *settings.wrappers]

    if "frameskip" in arguments:
        if arguments["frameskip"] != 1:
            settings.wrappers = [_without_frame_skip(wrapper) for wrapper in settings.wrappers]
        return
    wrappers_skip = any(effect.frame_skip for effect in effects([*env.wrappers, *settings.wrappers]))
    frameskip = 1 if wrappers_skip else FRAMES_PER_ACTION
    game = atari_game(env.id)
    if game and game.frameskip != frameskip:
        settings.env_kwargs = settings.env_kwargs | {"frameskip": frameskip}


def skip_frames_once(settings: AgentSettings, env: Env, place: str) -> None:
    """Keeps the emulator from skipping frames under wrappers of the config's own that do."""
    game = atari_game(env.id)
    skipping = [effect for effect in effects([*env.wrappers, *settings.wrappers]) if (effect.frame_skip or 1) > 1]
    if game is None or game.frameskip == 1 or not skipping or "frameskip" in _env_arguments(settings, env):
        return
    if all(effect.is_subclass for effect in skipping):
        raise ConfigError(
            f"{place}: the emulator of {env.id} skips frames, and {skipping[0].name} may skip them again. Give the env "
            f"`kwargs: {{frameskip: 1}}` if it does, or `preset: none` to leave both as they are."
        )
    settings.env_kwargs = settings.env_kwargs | {"frameskip": 1}


def _env_arguments(settings: AgentSettings, env: Env) -> dict[str, Any]:
    return env.kwargs | settings.env_kwargs


def _without_frame_skip(wrapper: Call) -> Call:
    path, arguments = split_call(wrapper)
    if path != ATARI_WRAPPER:
        return wrapper
    return {path: {"frame_skip": 1} | arguments}

"""`preset: atari`: defaults that resolve to ordinary settings, so that a spec knows nothing of presets."""

from typing import Any

from seedbed.config.agents import AgentSettings
from seedbed.config.algorithms import base_algo
from seedbed.config.atari_games import atari_game
from seedbed.config.atari_wrappers import ATARI_WRAPPER, effects
from seedbed.config.envs import Env
from seedbed.config.spec import Call, split_call
from seedbed.config.validation import ConfigError

FRAMES_PER_ACTION = 4
_STACKED_FRAMES = 4


def apply_to_env(env: Env, place: str) -> None:
    """Checks that the preset fits the env, and gives the env its game's `score_range`."""
    game = atari_game(env.id)
    if game is None:
        raise ConfigError(
            f"{place}.preset: {env.id or env.entry_point} is no Atari id. "
            "Give one such as `id: ALE/Pong-v5` or `id: PongNoFrameskip-v4`, or remove the preset."
        )
    for effect in effects(env.wrappers):
        if effect.preprocesses or effect.ends_at_lost_life or effect.clips_rewards:
            raise ConfigError(
                f"{place}.wrappers: `preset: atari` preprocesses for each agent and scores whole games by their raw "
                f"rewards. Remove {effect.name}, or move it to an agent's `wrappers`."
            )
    env.score_range = env.score_range or game.score_range


def agent_defaults(given: AgentSettings, algo: str, env: Env) -> dict[str, Any]:
    """The preset's weakest layer, under the settings that the config and the Zoo have `given`."""
    defaults: dict[str, Any] = {"evaluation": {"deterministic": False}}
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


def _env_arguments(settings: AgentSettings, env: Env) -> dict[str, Any]:
    return env.kwargs | settings.env_kwargs


def _without_frame_skip(wrapper: Call) -> Call:
    path, arguments = split_call(wrapper)
    if path != ATARI_WRAPPER:
        return wrapper
    return {path: {"frame_skip": 1} | arguments}

"""Makes the env that a spec names, without any wrapper of the config's."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium as gym

from seedbed.config.atari_games import atari_game
from seedbed.config.atari_wrappers import effects
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.store.user_code import is_installed, use_working_directory
from seedbed.training.envs.packages import ATARI_EXTRA, register
from seedbed.training.importing import call_checked, import_object, materialise

_WITH_FRAMES = {"render_mode": "rgb_array"}


def base_env(spec: RunSpec, for_video: bool = False) -> gym.Env[Any, Any]:
    """The env from its id or entry point."""
    use_working_directory()
    _require_opencv(spec)
    kwargs = materialise(spec.env_kwargs)
    if spec.entry_point:
        make = partial(call_checked, spec.entry_point, import_object(spec.entry_point))
    else:
        env_id = spec.env_id or ""
        _import_registering_code(env_id)
        make = partial(_registered_env, env_id)
    # SB3's make_vec_env also asks registered envs for frames, which wrappers for pixels rely on.
    if for_video or not spec.entry_point:
        # An env that takes no render_mode is made without one below.
        with suppress(TypeError, UserError), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*render_mode.*")
            if for_video:
                return make(**(kwargs | _WITH_FRAMES))
            return make(**(_WITH_FRAMES | kwargs))
    env = make(**kwargs)
    if not isinstance(env, gym.Env):
        raise UserError(f"{spec.entry_point} gave a {type(env).__name__}. It must give a gymnasium.Env.")
    return env


def _require_opencv(spec: RunSpec) -> None:
    for effect in effects([*spec.env_wrappers, *spec.wrappers]):
        if effect.preprocesses and not is_installed("cv2"):
            raise UserError(f"{effect.name} needs OpenCV, which is not installed. {ATARI_EXTRA}")


def _import_registering_code(env_id: str) -> None:
    if ":" in env_id:
        module, _, _ = env_id.partition(":")
        import_object(module)
    else:
        register(env_id)


def _registered_env(env_id: str, /, **kwargs: Any) -> gym.Env[Any, Any]:
    try:
        return gym.make(env_id, **kwargs)
    except gym.error.UnregisteredEnv as error:
        raise UserError(f"{error} {_advice_for_unknown(env_id)}") from None
    except gym.error.Error as error:
        raise UserError(f"{env_id}: {error}") from None
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        complaint, _, _ = str(error).partition(" was raised")
        raise UserError(f"{env_id}: {complaint}. Correct `kwargs`.") from None


def _advice_for_unknown(env_id: str) -> str:
    if atari_game(env_id):
        return "Atari ids look like ALE/Pong-v5 or PongNoFrameskip-v4."
    return (
        "If it comes from a package, install that. If a module of yours registers it, write "
        f'`id: "my_code:{env_id.rpartition(":")[2]}"`. For a class of your own, give `entry_point: my_code.MyEnv`.'
    )

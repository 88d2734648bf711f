"""Makes the env that a spec names, without any wrapper of the config's."""

import inspect
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from seedbed.config.algorithms.signatures import ALGORITHMS
from seedbed.config.atari.games import atari_game
from seedbed.config.atari.wrappers import effects
from seedbed.config.spec import split_call
from seedbed.errors import UserError
from seedbed.library_warnings import quiet_ale
from seedbed.runners.sb3.envs.packages import ATARI_EXTRA, register
from seedbed.runners.sb3.envs.teams.multi_player import MultiPlayerEnv
from seedbed.runners.sb3.envs.teams.view import TeamView, View
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.usercode.importing import GAMES_MODULES, call_checked, import_object, materialise
from seedbed.usercode.modules import is_installed, use_working_directory

WITH_FRAMES = {"render_mode": "rgb_array"}
# The wrappers and callbacks of the libraries, but for those whose names say that they take pictures.
_NEEDS_NO_FRAMES = re.compile(r"(gymnasium|stable_baselines3|sb3_contrib)\.(?!.*(Render|Video))")
# With a render mode it simulates its exhaust, which changes no observation but makes it several times slower.
_LUNAR_LANDER = "gymnasium.envs.box2d.lunar_lander"
_AS_A_TEAM = "For a PettingZoo env, write `team:` before its import path."


def base_env(spec: Sb3Spec, for_video: bool = False) -> gym.Env[Any, Any]:
    """Makes the env from its id, entry point or team, without the config's wrappers.

    :param for_video: asks it to render frames, if it takes a `render_mode`.
    """
    env = _make(spec, for_video)
    if isinstance(env, View):
        env.share_policy(spec.team_ids, spec.team_reward == "mean", with_state=spec.team_critic == "state")
    return env


def _make(spec: Sb3Spec, for_video: bool) -> gym.Env[Any, Any]:
    use_working_directory()
    _require_opencv(spec)
    kwargs = materialise(spec.env_kwargs)
    if spec.team:
        make = partial(_team_view, import_object(spec.team), spec.team_return)
    elif spec.entry_point:
        maker = import_object(spec.entry_point)
        if inspect.ismodule(maker):
            raise UserError(f"{spec.entry_point} is a module. Name a class or function in it. {_AS_A_TEAM}")
        make = partial(call_checked, spec.entry_point, maker)
    else:
        env_id = spec.env_id or ""
        import_registering_code(env_id)
        make = partial(registered_env, gym.make, env_id)
    quiet_ale()
    if for_video:
        with suppress(TypeError, UserError):  # It takes no render_mode, and the video's step says that.
            return _with_frames(make, kwargs | WITH_FRAMES)
    elif spec.env_id and not spec.entry_point and "render_mode" not in kwargs and _is_asked_for_frames(spec):
        # An env may refuse frames with any error. One that has another cause comes again below.
        with suppress(Exception):
            return _with_frames(make, WITH_FRAMES | kwargs)
    env = make(**kwargs)
    if isinstance(env, VectorEnv | VecEnv):
        raise UserError(f"{spec.entry_point} gave a {type(env).__name__}, a vector env. Give the env `batched: true`.")
    if hasattr(env, "possible_agents") and not isinstance(env, gym.Env):
        raise UserError(f"{spec.entry_point} gave a PettingZoo env. Name it with `team:` in place of `entry_point:`.")
    if not isinstance(env, gym.Env):
        raise UserError(f"{spec.entry_point} gave a {type(env).__name__}. It must give a gymnasium.Env.")
    return env


def _team_view(maker: Any, team_return: str, /, **kwargs: Any) -> gym.Env[Any, Any]:
    return TeamView(MultiPlayerEnv(maker, kwargs, team_return))


def _with_frames(make: Callable[..., gym.Env[Any, Any]], kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*render_mode.*")
        return make(**kwargs)


def _is_asked_for_frames(spec: Sb3Spec) -> bool:
    """SB3's make_vec_env asks each registered env for frames, and wrappers for pixels rely on that.

    A class that does not declare them may fail only as it steps, so it is asked only if something may need them.
    """
    registered = gym.registry.get((spec.env_id or "").rpartition(":")[2])
    creator: Any = registered and registered.entry_point
    if isinstance(creator, str):
        with suppress(ImportError, AttributeError, gym.error.Error):  # `gym.make` words these.
            creator = load_env_creator(creator)
    if not (isinstance(creator, type) and issubclass(creator, gym.Env)) or issubclass(creator, gym.Wrapper):
        return True
    calls = [*spec.env_wrappers, *spec.wrappers, *spec.vec_wrappers, *spec.callbacks]
    may_need_frames = not all(_NEEDS_NO_FRAMES.match(split_call(call)[0]) for call in calls)
    if creator.__module__ == _LUNAR_LANDER:
        return may_need_frames or spec.algo not in ALGORITHMS
    if not isinstance(creator.metadata, dict) or "rgb_array" in (creator.metadata.get("render_modes") or ()):
        return True
    parameter = inspect.signature(creator).parameters.get("render_mode")
    if parameter is not None and parameter.default is parameter.empty:
        return True
    return may_need_frames and creator.render is not gym.Env.render


def is_stock(spec: Sb3Spec) -> bool:
    """Whether the env is Gymnasium's own or an Atari game, which follow their seeds and have a world each."""
    if spec.entry_point or spec.env_id is None:
        return False
    registered = gym.registry.get(spec.env_id)
    return bool(atari_game(spec.env_id)) or str(registered and registered.entry_point).startswith("gymnasium.")


def _require_opencv(spec: Sb3Spec) -> None:
    for effect in effects([*spec.env_wrappers, *spec.wrappers]):
        if effect.preprocesses and not is_installed("cv2"):
            raise UserError(f"{effect.name} needs OpenCV, which is not installed. {ATARI_EXTRA}")


def import_registering_code(env_id: str) -> None:
    if ":" in env_id:
        module, _, _ = env_id.partition(":")
        import_object(module)
    else:
        register(env_id)


def registered_env(make: Callable[..., Any], env_id: str, /, **kwargs: Any) -> Any:
    """Calls a function such as `gym.make`, and words its errors as mistakes in the config."""
    try:
        return make(env_id, **kwargs)
    except gym.error.UnregisteredEnv as error:
        raise UserError(f"{error} {_hint_for_unknown(env_id)}") from None
    except gym.error.Error as error:
        raise UserError(f"{env_id}: {error}") from None
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        complaint, _, _ = str(error).partition(" was raised")
        raise UserError(f"{env_id}: {complaint}. Correct `kwargs`.") from None


def _hint_for_unknown(env_id: str) -> str:
    if atari_game(env_id):
        return "Atari ids look like ALE/Pong-v5 or PongNoFrameskip-v4."
    if env_id.partition(".")[0] in GAMES_MODULES:
        return _AS_A_TEAM
    return (
        "If it comes from a package, install that. If a module of yours registers it, write "
        f'`id: "my_code:{env_id.rpartition(":")[2]}"`. For a class of your own, give `entry_point: my_code.MyEnv`.'
    )

"""Makes the vector env that a spec names, and refuses one whose episodes or scores would be wrong."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from seedbed.errors import UserError
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects, numbered
from seedbed.runners.sb3.envs.base import WITH_FRAMES, import_registering_code, registered_env
from seedbed.runners.sb3.envs.batched.adapters import (
    BatchAdapter,
    EnvPoolBatch,
    MaskedResetBatch,
    NextStepBatch,
    SameStepBatch,
    Sb3Batch,
    is_envpool,
    layers_of,
)
from seedbed.runners.sb3.envs.faults import ARRAY_SPACES
from seedbed.runners.sb3.envs.wrapper_stats import StatefulWrappers
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.usercode.importing import call_checked, import_object, materialise
from seedbed.usercode.modules import use_working_directory

_GAME_BY_ID = "Give the game's `id` with `batched: true`, which scores whole games with raw rewards."


def make_batch(spec: Sb3Spec, count: int, seed: int, for_video: bool = False) -> BatchAdapter:
    """Makes so many copies of the env, from its id or entry point.

    :param seed: for an entry point that takes one. The first reset must get it too.
    :param for_video: asks it to render frames, if it takes a `render_mode`.
    """
    use_working_directory()
    kwargs = materialise(spec.env_kwargs) | {"num_envs": count}
    make: Callable[..., Any]
    if spec.entry_point:
        function = import_object(spec.entry_point)
        make = partial(call_checked, spec.entry_point, function)
        takes_seed = "seed" not in kwargs and _has_seed_parameter(function)
    else:
        assert spec.env_id
        import_registering_code(spec.env_id)
        make, takes_seed = partial(registered_env, _own_vector_env, spec.env_id), False
    if takes_seed:
        kwargs["seed"] = seed
    env = _made(make, kwargs, for_video)
    if is_envpool(layers_of(env)[-1]):
        if "seed" not in kwargs:
            with suppress(UserError):  # It takes no seed, which the check below words.
                env = _made(make, kwargs | {"seed": seed}, for_video)
        _require_usable_pool(layers_of(env)[-1], seed)
        takes_seed = True
    batch = _adapted(env, spec.entry_point or spec.env_id)
    batch.made_with_seed = seed if takes_seed else None
    if batch.num_envs != count:
        raise UserError(f"{batch.name} has {batch.num_envs} copies, though num_envs was {count}. Make that many.")
    _require_arrays(batch)
    _refuse_wrappers_that_change_scores(batch)
    return batch


def _has_seed_parameter(function: Any) -> bool:
    with suppress(ValueError, TypeError):  # A compiled class may have no signature.
        return "seed" in inspect.signature(function).parameters
    return False


def _made(make: Callable[..., Any], kwargs: dict[str, Any], for_video: bool) -> Any:
    if for_video:
        with suppress(TypeError, UserError):  # It takes no render_mode, and the video's step says that.
            return make(**kwargs | WITH_FRAMES)
    return make(**kwargs)


def _own_vector_env(env_id: str, /, **kwargs: Any) -> Any:
    try:
        return gym.make_vec(env_id, vectorization_mode="vector_entry_point", **kwargs)
    except gym.error.Error as error:
        if "doesn't have a vector entry point" not in str(error):
            raise
        raise UserError(
            f"{env_id} has no vector env of its own. Remove `batched`, or give an `entry_point` that makes one."
        ) from None


def _adapted(env: Any, source: str | None) -> BatchAdapter:
    if isinstance(env, VecEnv):
        return Sb3Batch(env)
    if not isinstance(env, VectorEnv):
        raise UserError(
            f"{source} gave a {type(env).__name__}. With `batched: true` it must give a Gymnasium VectorEnv or an SB3 "
            "VecEnv."
        )
    if is_envpool(env):
        return EnvPoolBatch(env)
    try:
        mode = AutoresetMode(env.metadata.get("autoreset_mode"))
    except ValueError:
        raise UserError(
            f"{type(env.unwrapped).__name__} does not say when it resets a copy whose episode has ended. Give it "
            '`metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}`, or SAME_STEP or DISABLED.'
        ) from None
    if mode == AutoresetMode.SAME_STEP:
        return SameStepBatch(env)
    # In these two, a masked reset takes the place of the next step's. Other envs and wrappers may ignore the mask.
    if mode == AutoresetMode.DISABLED or type(env) in (SyncVectorEnv, AsyncVectorEnv):
        return MaskedResetBatch(env)
    return NextStepBatch(env)


def _require_usable_pool(pool: Any, seed: int) -> None:
    config = pool.config
    if config["seed"] != seed or len(config.get("env_seed", ())):
        raise UserError(
            "EnvPool takes its seed only as it is made, so every run would meet the same episodes. Give the "
            "`entry_point` a parameter `seed` and pass it on to EnvPool, and leave seeds out of `kwargs`."
        )
    if pool.is_async or config["max_num_players"] > 1:
        raise UserError("each step must return all of EnvPool's copies. Remove `batch_size` and `max_num_players`.")
    for key in ("episodic_life", "reward_clip"):
        if config.get(key):
            raise UserError(f"with EnvPool's {key}, scores would not be those of the game. Remove it. {_GAME_BY_ID}")


def _require_arrays(batch: BatchAdapter) -> None:
    space = batch.observation_space
    for part in [*(space.values() if isinstance(space, gym.spaces.Dict) else [space]), batch.action_space]:
        if not isinstance(part, ARRAY_SPACES):
            raise UserError(
                f"{batch.name} has a {type(part).__name__} space, which SB3 cannot take. Convert it in an "
                "`entry_point`, with a wrapper such as gymnasium.wrappers.vector.FlattenObservation."
            )


def _refuse_wrappers_that_change_scores(batch: BatchAdapter) -> None:
    """Seedbed measures outside of all that the entry point gives, and makes it anew for each evaluation."""
    *vector_wrappers, env = batch.layers()
    wrappers = numbered("wrapper", vector_wrappers)
    if isinstance(env, SyncVectorEnv | DummyVecEnv):
        wrappers |= EnvObjects(env.envs[0]).wrappers
    text = describe(batch)
    learning = [name.split("/")[1] for name in StatefulWrappers(wrappers, agents_own=()).stats()]
    if learning := learning + re.findall(r"<(NormalizeObservation|NormalizeReward)<", text):
        raise UserError(
            f"{learning[0]} within a batched env would start its statistics afresh in each evaluation. Remove it, "
            "and give the agent `normalize: true`."
        )
    if found := re.search(r"AtariVectorEnv|EpisodicLifeEnv|ClipRewardEnv", text):
        raise UserError(f"with {found[0]} from an entry point, scores may be clipped or of one life. {_GAME_BY_ID}")


def describe(batch: BatchAdapter) -> str:
    """The classes of the env, and the text of its first copy if it has separate ones, in whichever process."""
    text = " ".join(base.__name__ for layer in batch.layers() for base in type(layer).__mro__)
    env = batch.layers()[-1]
    if isinstance(env, SyncVectorEnv | AsyncVectorEnv):
        return f"{text} {env.call('__str__')[0]}"
    if isinstance(env, DummyVecEnv | SubprocVecEnv):
        return f"{text} {env.env_method('__str__', indices=0)[0]}"
    return text

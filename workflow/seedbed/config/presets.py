"""Which preset an agent takes on an env. A preset resolves to ordinary settings, so a spec knows nothing of it."""

import ast
from typing import Any, Literal

from seedbed.config.algorithms.ancestry import definition, is_of_library, lineage
from seedbed.config.atari import preset as atari_preset
from seedbed.config.atari.games import atari_game
from seedbed.config.atari.wrappers import effects
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.schema.envs import Env
from seedbed.config.spec import Call, split_call
from seedbed.config.validation import ConfigError

Preset = Literal["atari", "minigrid"]

FLAT_OBSERVATIONS = "minigrid.wrappers.FlatObsWrapper"
# These leave the mission's text in the observation, which SB3 cannot take.
_KEEP_THE_MISSION = {
    f"minigrid.wrappers.{name}"
    for name in ("FullyObsWrapper", "OneHotPartialObsWrapper", "SymbolicObsWrapper", "ViewSizeWrapper")
}


def preset_of_id(env_id: str | None) -> Preset | None:
    """The preset that a Gymnasium id calls for, if any."""
    if (env_id or "").rpartition(":")[2].startswith(("MiniGrid-", "BabyAI-")):
        return "minigrid"
    return "atari" if atari_game(env_id) else None


def preset_for(env: Env, given: AgentSettings, from_zoo: list[Call], place: str) -> Preset | None:
    """The env's own choice, or else the preset of its id.

    :param given: the agent's settings from the config and the Zoo.
    :param from_zoo: those of its wrappers that the Zoo's entry gave.
    """
    if env.preset == "none":
        return None
    if env.preset:
        return env.preset
    if (preset := preset_of_id(env.id)) != "atari":
        return preset
    if (env.kwargs | given.env_kwargs).get("obs_type") == "ram":
        return None
    # The Zoo's usual wrappers are the preset's own.
    wrappers = [each for each in _all_wrappers(env, given) if not (each in from_zoo and effects([each]))]
    if any(map(_preprocesses_screens, wrappers)):
        return None
    unknown = [split_call(each)[0] for each in wrappers if _changes_observations(each) is None]
    if unknown and given.policy is None:
        raise ConfigError(
            f"{place}: cannot tell whether {unknown[0]} preprocesses the screens of {env.id}. Give the env "
            "`preset: none` if it does, or `preset: atari` for the usual preprocessing."
        )
    return None if unknown else "atari"


def agent_defaults(preset: Preset, given: AgentSettings, algo: str, env: Env) -> dict[str, Any]:
    """The preset's layer, which lies under all others."""
    # A policy that always takes its most likely action can get stuck, and so score far below its training.
    defaults: dict[str, Any] = {"evaluation": {"deterministic": False}}
    if preset == "atari":
        defaults |= atari_preset.agent_defaults(given, algo, env)
    return defaults


def add_wrappers(preset: Preset | None, settings: AgentSettings, env: Env, place: str) -> None:
    """Gives the agent the preset's wrappers. On Atari, it also leaves the skipping of frames to one layer."""
    if preset == "atari":
        atari_preset.apply_to_agent(settings, env)
    elif preset == "minigrid":
        others = [each for each in _all_wrappers(env, settings) if split_call(each)[0] not in _KEEP_THE_MISSION]
        if all(_changes_observations(each) is False for each in others):
            settings.wrappers = [*settings.wrappers, FLAT_OBSERVATIONS]
    elif env.preset is None and atari_game(env.id):
        atari_preset.skip_frames_once(settings, env, place)


def _all_wrappers(env: Env, settings: AgentSettings) -> list[Call]:
    return [*env.wrappers, *settings.wrappers, *settings.vec_wrappers]


def _preprocesses_screens(wrapper: Call) -> bool:
    if known := effects([wrapper]):
        return known[0].preprocesses or known[0].frame_skip is not None
    return _changes_observations(wrapper) is True


def _changes_observations(wrapper: Call) -> bool | None:
    """None if the source does not show it, as for a function that wraps an env."""
    classes = lineage(split_call(wrapper)[0])
    if not any(map(is_of_library, classes)):
        return None
    return any("Obs" in path if is_of_library(path) else _sets_observation_space(path) for path in classes)


def _sets_observation_space(path: str) -> bool:
    found = definition(path)
    for node in ast.walk(found.node) if found else []:
        match node:
            case (
                ast.Attribute(attr="observation_space", ctx=ast.Store())
                | ast.Name(id="observation_space", ctx=ast.Store())
                | ast.FunctionDef(name="observation_space")
                | ast.keyword(arg="observation_space")
            ):
                return True
    return False

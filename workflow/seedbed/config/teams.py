"""Refuses the settings of an agent that do not fit a team, or that need one."""

from seedbed.config.algorithms.signatures import ALGORITHMS, display_name
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.schema.envs import WRAP_THE_TEAM, Env
from seedbed.config.spec import split_call
from seedbed.config.validation import ConfigError

_WITH_STATE_CRITIC = ("ppo", "a2c", "maskable_ppo")


def check_team(settings: AgentSettings, env: Env, place: str) -> None:
    """Holds an agent's resolved settings against its env. The user's own algorithm is checked as it is built."""
    changed = settings.team.model_dump(exclude_defaults=True)
    # Only the precheck can tell whether a role has several players.
    if changed and not env.team and not place.startswith("games."):
        raise ConfigError(
            f"{place}.team.{next(iter(changed))}: {env.source} is no team. Keep the agent off it with `only`, or move "
            "`team` under `per_env`."
        )
    if env.team and settings.wrappers:
        raise ConfigError(
            f"{place}.wrappers: {split_call(settings.wrappers[0])[0]} wraps a Gymnasium env, and {env.team} is a team. "
            f"{WRAP_THE_TEAM}, or use `vec_wrappers`."
        )
    if settings.team.critic != "state" or settings.algo not in ALGORITHMS:
        return
    if settings.algo not in _WITH_STATE_CRITIC:
        raise ConfigError(
            f"{place}.team.critic: `state` is for PPO, A2C and MaskablePPO, and not for {display_name(settings.algo)}. "
            "Remove it."
        )
    if settings.policy not in ("MlpPolicy", "MultiInputPolicy"):
        raise ConfigError(
            f"{place}.team.critic: `state` needs MlpPolicy or MultiInputPolicy, and not {settings.policy}. "
            "Remove one of the two."
        )

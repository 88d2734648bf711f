"""`algo: fixed`: a random, scripted or saved policy that is evaluated and trains nothing."""

from pathlib import Path

from seedbed.config.schema.agents import AgentSettings
from seedbed.config.spec import RANDOM_POLICY, SAVED_POLICY
from seedbed.config.validation import ConfigError

# The keys that bear on how a policy plays. All others are about training.
_KEYS = {
    *("algo", "policy", "seeds", "evaluation", "env_kwargs", "wrappers", "vec_wrappers", "frame_stack"),
    *("depends_on", "code_version", "writers", "required_fields", "torch_threads", "resources"),
}
_CHOICES = "random, the import path of a scripted policy, or a model.zip"


def refuse_training_keys(own: AgentSettings, place: str) -> None:
    """Refuses what an agent's own entry says about training. `config.resolved.yaml` lists such keys at defaults."""
    defaults = AgentSettings()
    for key in AgentSettings.model_fields:
        if key in _KEYS or getattr(own, key) == getattr(defaults, key):
            continue
        if key == "env_seeds" or (key == "init_from" and own.init_from == own.policy):
            continue
        fix = "Remove it."
        if key == "normalize":
            fix = "Remove it: a saved model takes the .vecnormalize.pkl that lies beside it."
        elif key == "init_from":
            fix = "Give a model.zip as `policy`."
        raise ConfigError(f"{place}.{key}: means nothing for `algo: fixed`, which trains nothing. {fix}")


def settle(settings: AgentSettings, policy: str | None, place: str) -> None:
    """Drops the keys about training that the agent has inherited, and checks the `policy` that it gave."""
    defaults = AgentSettings()
    for key in AgentSettings.model_fields.keys() - _KEYS:
        setattr(settings, key, getattr(defaults, key))
    settings.evaluation.every = 0
    if policy is None:
        raise ConfigError(f"{place}: `algo: fixed` needs a `policy`: {_CHOICES}.")
    if policy.endswith(".zip") or "/" in policy:
        for seed in settings.seeds or []:
            _require_file(policy.replace("{seed}", str(seed)), place)
        # The plan gives each seed the content of this file, as for any run that starts from one.
        settings.policy = settings.init_from = policy
        return
    settings.policy = policy.replace(":", ".")
    parts = settings.policy.split(".")
    if policy != RANDOM_POLICY and (len(parts) < 2 or not all(part.isidentifier() for part in parts)):
        raise ConfigError(f"{place}.policy: for `algo: fixed` it must be {_CHOICES}, not {policy}.")


def policy_in_spec(settings: AgentSettings) -> str:
    """A file's path stays out of it, so that moving the file makes no new run."""
    assert settings.policy
    return SAVED_POLICY if settings.init_from else settings.policy


def _require_file(text: str, place: str) -> None:
    if not Path(text).expanduser().is_file():
        raise ConfigError(f"{place}.policy: {text} is no file. Paths start at the working directory, {Path.cwd()}.")

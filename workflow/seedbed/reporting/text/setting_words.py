"""An agent's settings in a paper's words, such as "a discount factor of 0.9" for `params.gamma: 0.9`."""

import re
from typing import Any

from seedbed.config.algorithms.constructors import COMPUTED
from seedbed.config.spec import is_from_env, is_import
from seedbed.reporting.text.settings import setting_text
from seedbed.reporting.text.wording import join_names

# By the last part of a key. Any other key is called by that part.
_NAMES = {
    "activation_fn": "activation function",
    "batch_size": "batch size",
    "buffer_size": "replay buffer size",
    "callbacks": "callback",
    "clip_obs": "clip range for normalised observations",
    "clip_range": "clip range",
    "clip_range_vf": "value clip range",
    "clip_reward": "clip range for normalised rewards",
    "ent_coef": "entropy coefficient",
    "exploration_final_eps": "final exploration rate",
    "exploration_fraction": "exploration fraction",
    "exploration_initial_eps": "initial exploration rate",
    "features_extractor_class": "feature extractor",
    "frame_stack": "number of stacked frames",
    "gae_lambda": "GAE λ",
    "gamma": "discount factor",
    "gradient_steps": "number of gradient steps per update",
    "learning_rate": "learning rate",
    "learning_starts": "number of warm-up steps",
    "log_std_init": "initial log standard deviation",
    "max_grad_norm": "maximum gradient norm",
    "max_seconds": "time limit",
    "n_envs": "number of parallel environments",
    "n_epochs": "number of epochs per update",
    "n_steps": "rollout length",
    "net_arch": "hidden layer sizes",
    "norm_obs": "observation normalisation",
    "norm_reward": "reward normalisation",
    "normalize": "normalisation",
    "normalize_advantage": "advantage normalisation",
    "optimizer_class": "optimiser",
    "ortho_init": "orthogonal initialisation",
    "policy": "policy",
    "policy_delay": "policy delay",
    "replay_buffer_class": "replay buffer",
    "sde_sample_freq": "gSDE resampling interval",
    "target_kl": "target KL divergence",
    "target_policy_noise": "target policy noise",
    "target_update_interval": "target update interval",
    "tau": "soft update coefficient",
    "train_freq": "update interval",
    "use_rms_prop": "RMSprop",
    "use_sde": "generalised state-dependent exploration (gSDE)",
    "vec_wrappers": "vector wrapper",
    "vf_coef": "value loss coefficient",
    "wrappers": "wrapper",
}
# The keys whose last part means something else in their place.
_FULL_NAMES = {
    "noise.std": "action noise standard deviation",
    "noise.type": "action noise",
    "normalize.gamma": "discount factor for reward normalisation",
    "params.policy_kwargs.net_arch.pi": "policy layer sizes",
    "params.policy_kwargs.net_arch.qf": "critic layer sizes",
    "params.policy_kwargs.net_arch.vf": "value network layer sizes",
    "team.critic": "critic's input",
    "team.ids": "player index in each observation",
    "team.reward": "players' training reward",
}
# The keys that have only one value beside their default.
_PHRASES = {
    "team.critic": "a centralised critic (with the environment's state, or else all players' observations, as input)",
    "team.ids": "a one-hot player index in each observation",
    "team.reward": "the mean of the players' rewards as each player's reward",
}
_COUNT = "number of "
_SCHEDULE = "lin_"


def _name(key: str) -> str:
    """What prose calls a dotted key of an agent, such as "discount factor" for `params.gamma`."""
    last = key.rpartition(".")[2]
    return _FULL_NAMES.get(key) or _NAMES.get(last) or last.replace("_", " ")


def setting_with_article(key: str) -> str:
    """A dotted key in words, such as "the discount factor". A name from the user's code takes no article."""
    return f"the {_name(key)}" if _is_known(key) else _name(key)


def _is_known(key: str) -> bool:
    return key in _FULL_NAMES or key.rpartition(".")[2] in _NAMES


def setting_phrase(key: str, value: Any) -> str:
    """A setting as it follows "used"."""
    if key in _PHRASES:
        return _PHRASES[key]
    name, words = _name(key), value_words(value)
    if value is True:
        return name
    if value is False or value is None or value == []:
        return f"no {name.removeprefix(_COUNT)}"
    if value == COMPUTED or _is_schedule(value):
        return f"{_with_article(name)} {words}"
    if not _is_known(key):
        return f"{name} = {words}"
    if name.startswith(_COUNT):
        counted = name.removeprefix(_COUNT)
        if value == -1:
            return f"as many {counted} as steps collected"
        if value == 1:
            counted = re.sub(r"s( per |$)", r"\1", counted)
        return f"{words} {counted}"
    if name.endswith("sizes"):
        layer = name.removesuffix(" sizes")
        is_single = isinstance(value, list) and len(value) == 1
        return f"one {layer} of {words} units" if is_single else f"{layer}s of {words} units"
    if key == "max_seconds":
        return f"a time limit of {words} seconds"
    if key == "params.train_freq":
        count, unit = value if isinstance(value, list) else (value, "step")
        return f"an update every {unit}" if count == 1 else f"an update every {count} {unit}s"
    if value == "auto":
        return f"a learned {name}"
    if isinstance(value, int | float):
        return f"{_with_article(name)} of {words}"
    if isinstance(value, list) and len(value) > 1:
        return f"the {name}s {words}"
    return f"the {name} {words}"


def value_words(value: Any) -> str:
    """A value without the brackets and import paths of a config."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    if _is_schedule(value):
        return f"falling linearly from {value.removeprefix(_SCHEDULE)} to 0"
    if isinstance(value, list | tuple):
        return join_names(map(value_words, value), most=len(value)) or "none"
    if is_import(value):
        return _call_words(value["import"], value.get("with") or {})
    if isinstance(value, dict) and is_group(value):
        return join_names([_argument_words(key, item) for key, item in value.items()], most=len(value))
    return setting_text(value)


def alternatives(values: list[Any]) -> str:
    """Such as "0.9, 0.95 or 0.99"."""
    *first, last = words = [value_words(value) for value in values]
    if not first:
        return last
    if any(" " in each for each in words):
        return f"{'; '.join(first)}; or {last}"
    return f"{', '.join(first)} or {last}"


def is_group(value: dict[str, Any]) -> bool:
    """Whether a mapping holds several settings, and is not one value such as an import, a file or a variable."""
    return not is_import(value) and not is_from_env(value) and "sha256" not in value and "fingerprint" not in value


def _argument_words(key: str, value: Any) -> str:
    return f"{str(key).replace('_', ' ')} = {value_words(value)}"


def _call_words(path: str, arguments: dict[str, Any]) -> str:
    name = path.rpartition(".")[2]
    return f"{name} ({value_words(arguments)})" if arguments else name


def _is_schedule(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_SCHEDULE)


def _with_article(name: str) -> str:
    return f"an {name}" if name[0] in "aeiou" else f"a {name}"

"""The spec of a run that SB3 trains."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from seedbed.config.algorithms.defaults import default_params, effective_params, with_defaults
from seedbed.config.algorithms.signatures import ALGORITHMS, base_algo, display_name
from seedbed.config.spec import Call, Capabilities, RunSpec, called_paths, marked_imports, split_call

_PARAMS_OF_LOGGING = ("verbose", "stats_window_size")


@dataclass(frozen=True)
class Sb3Spec(RunSpec):
    env_seeds: str = "sb3"
    policy: str = "MlpPolicy"
    params: dict[str, Any] = field(default_factory=dict)
    n_envs: int = 1
    vec_env: str = "dummy"
    normalize: dict[str, Any] | None = None
    vec_wrappers: list[Call] = field(default_factory=list)
    frame_stack: int = 1
    noise: dict[str, Any] | None = None
    callbacks: list[Call] = field(default_factory=list)
    log_interval: int | None = None
    engine: str = "sb3"
    team_critic: str = "own"
    team_reward: str = "own"

    library = "Stable-Baselines3"

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(pauses=True, resumes_exactly=True, plays=True)

    @property
    def has_outside_code(self) -> bool:
        """Whether a run has code outside its envs that may change them, or keep state of its own."""
        return bool(self.callbacks or self.vec_wrappers or "." in self.algo)

    def why_budget_matters(self) -> str | None:
        """Why the first steps of this run would differ under another budget, if they would."""
        for key in ("learning_rate", "clip_range", "clip_range_vf"):
            if isinstance(self.params.get(key), str | dict):
                return f"its {key} follows a schedule over the budget"
        if self.algo in ("dqn", "qrdqn"):
            return "its exploration falls over a share of the budget"
        if "." in self.algo or self.callbacks:
            return "its own algorithm or callbacks may read the budget"
        return None

    def with_defaults(self) -> dict[str, Any]:
        return super().with_defaults() | {"params": with_defaults(self.algo, self.params)}

    def effective_fields(self) -> dict[str, Any]:
        params = default_params(self.algo) | self.params | dict.fromkeys(_PARAMS_OF_LOGGING)
        return self.to_dict() | {"params": params, "log_interval": None}

    def all_wrappers(self) -> list[Call]:
        return [*super().all_wrappers(), *self.vec_wrappers]

    def agent_import_paths(self) -> list[str]:
        classes = [path for path in (self.algo, self.policy) if "." in path]
        return [*classes, *called_paths(self.callbacks), *marked_imports(self.params)]

    def with_import_paths(self, paths: list[str]) -> Self:
        # Stored lineages of code are named after this spec.
        return replace(self, callbacks=[*self.callbacks, *paths])

    def for_evaluation(self) -> Self:
        return replace(self, callbacks=[])

    def algorithm_name(self) -> str:
        base = base_algo(self.algo)
        if self.algo in ALGORITHMS or base is None:
            return display_name(self.algo)
        return f"{display_name(self.algo)}, a subclass of {display_name(base)}"

    def settings(self) -> dict[str, Any]:
        found: dict[str, Any] = {
            "algo": self.algo,
            "policy": self.policy,
            "steps": self.steps,
            "n_envs": self.n_envs,
            "batched": self.batched or None,
            "normalize": True if self.normalize == {} else self.normalize,
            "frame_stack": self.frame_stack,
            "noise": self.noise,
            "wrappers": self.wrappers or None,
            "vec_wrappers": self.vec_wrappers or None,
            "callbacks": self.callbacks or None,
            "init_from": self.init_from,
            "max_seconds": self.max_seconds,
            "threshold to stop at": self.stop_threshold,
            "engine": self.engine,
            "device": self.device,
        }
        team = {"team.critic": self.team_critic, "team.ids": self.team_ids, "team.reward": self.team_reward}
        # A role's spec does not show whether it has several players.
        if self.team or any(value not in ("own", False) for value in team.values()):
            found |= team
        return found | {f"params.{key}": value for key, value in self._hyperparameters().items()}

    def minor_settings(self) -> dict[str, Any]:
        return super().minor_settings() | {"vec_env": self.vec_env}

    def changed_settings(self) -> dict[str, Any]:
        """Against the algorithm in SB3, so a subclass's own defaults are among them."""
        base = base_algo(self.algo)
        defaults = default_params(base) if base else {}
        found = {f"params.{key}": value for key, value in self._hyperparameters().items() if value != defaults.get(key)}
        given = self.to_dict()
        found |= {key: given[key] for key in ("policy", "n_envs", "frame_stack", "max_seconds") if key in given}
        found |= {f"team.{key}": given[f"team_{key}"] for key in ("critic", "ids", "reward") if f"team_{key}" in given}
        if "." in self.policy:
            found["policy"] = {"import": self.policy}
        for key in ("wrappers", "vec_wrappers", "callbacks"):
            if key in given:
                found[key] = [{"import": path, "with": arguments} for path, arguments in map(split_call, given[key])]
        if self.normalize is not None:
            normalize = {"norm_obs": True, "norm_reward": True} | self.normalize
            found |= {f"normalize.{key}": value for key, value in normalize.items() if value}
        if self.noise is not None:
            found["noise"] = self.noise
        return found

    def _hyperparameters(self) -> dict[str, Any]:
        """The algorithm's arguments, with its defaults and those that it inherits written out."""
        params = effective_params(self.algo, self.params)
        return {key: value for key, value in params.items() if key not in _PARAMS_OF_LOGGING}

    def logs_its_updates(self, steps: int) -> bool:
        # The user's own algorithm may update and log nothing of it.
        return "." not in self.algo or steps <= self.params.get("learning_starts", 0)

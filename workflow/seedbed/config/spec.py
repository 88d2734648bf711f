"""The run spec: all that decides one run's training and logs, as plain data."""

from collections.abc import Iterator
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any

Call = str | dict[str, dict[str, Any]]
# The `algo` that trains nothing, and its two kinds of `policy` that are no import path.
FIXED = "fixed"
RANDOM_POLICY = "random"
SAVED_POLICY = "saved"
FROM_ENV = "from_env"


@dataclass(frozen=True)
class RunSpec:
    """All that decides one run's training and logs.

    Fields at their defaults are left out of the stored form and the fingerprint.
    So a default here can never change, and a new field's default must mean "as before".
    """

    algo: str
    seed: int = 0
    steps: int | None = None

    env_id: str | None = None
    entry_point: str | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    env_wrappers: list[Call] = field(default_factory=list)
    info: dict[str, str] = field(default_factory=dict)
    own_process: bool = False
    env_seeds: str = "sb3"

    policy: str = "MlpPolicy"
    params: dict[str, Any] = field(default_factory=dict)
    n_envs: int = 1
    vec_env: str = "dummy"
    normalize: dict[str, Any] | None = None
    wrappers: list[Call] = field(default_factory=list)
    vec_wrappers: list[Call] = field(default_factory=list)
    frame_stack: int = 1
    noise: dict[str, Any] | None = None
    callbacks: list[Call] = field(default_factory=list)
    log_interval: int | None = None
    engine: str = "sb3"
    device: str = "cpu"
    torch_threads: int = 1

    eval_every: int = 10_000
    eval_episodes: int = 10
    eval_deterministic: bool = True
    eval_n_envs: int = 10
    eval_max_episode_steps: int = 200_000
    stop_threshold: dict[str, Any] | None = None
    max_seconds: float | None = None

    # Files stand in a spec as {"path": ..., "sha256": ...}; the fingerprint takes only the content.
    # Other runs stand in it as the fields of a RunReference.
    init_from: dict[str, Any] | None = None
    depends_on: list[dict[str, str]] = field(default_factory=list)
    code_hash: str | None = None
    code_version: list[str] = field(default_factory=list)

    @property
    def is_fixed(self) -> bool:
        """Whether the run only evaluates a policy. It has 0 `steps`, and a saved policy's file is its `init_from`."""
        return self.algo == FIXED

    def to_dict(self) -> dict[str, Any]:
        """The stored form: the fields that are not at their defaults."""
        return {name: value for name, value in vars(self).items() if value != _DEFAULTS[name]}

    def import_paths(self) -> list[str]:
        """Everything that the spec names in Python code."""
        paths = [self.entry_point or "", self.algo, self.policy]
        paths = [path for path in paths if "." in path]
        if self.env_id and ":" in self.env_id:
            paths.append(self.env_id.partition(":")[0])
        calls = [*self.env_wrappers, *self.wrappers, *self.vec_wrappers, *self.callbacks]
        paths += [split_call(call)[0] for call in calls]
        return sorted({*paths, *marked_imports([self.env_kwargs, self.params, calls])})

    def env_import_paths(self) -> list[str]:
        """Those of `import_paths` that the env and its wrappers need, the env's own first."""
        env = RunSpec("", env_id=self.env_id, entry_point=self.entry_point)
        wrapped = replace(self, algo="", policy="", params={}, callbacks=[])
        return list(dict.fromkeys([*env.import_paths(), *wrapped.import_paths()]))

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


_DEFAULTS = {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(RunSpec)}


@dataclass(frozen=True)
class RunReference:
    """The final policy of another run in the same store, as starting weights or as an opponent."""

    fingerprint: str
    # A run that was trained again elsewhere may have ended with other weights.
    weights_sha256: str

    @classmethod
    def in_spec(cls, value: dict[str, Any]) -> "RunReference | None":
        """The reference that a mapping in a spec stands for, if it is one."""
        return cls(**value) if set(value) == {"fingerprint", "weights_sha256"} else None


def split_call(call: Call) -> tuple[str, dict[str, Any]]:
    """The import path of a call, and its arguments."""
    if isinstance(call, str):
        return call, {}
    [(path, arguments)] = call.items()
    return path, arguments


def is_import(value: Any) -> bool:
    """Whether a value is `{import: path}`, or `{import: path, with: arguments}`, which calls what it names."""
    return isinstance(value, dict) and set(value) - {"with"} == {"import"}


def is_from_env(value: Any) -> bool:
    """Whether a value is `{from_env: NAME}`, which stands for an environment variable of the job."""
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get(FROM_ENV), str)


def marked_imports(value: Any) -> Iterator[str]:
    if is_import(value):
        yield str(value["import"]).replace(":", ".")
        yield from marked_imports(value.get("with"))
    elif isinstance(value, dict):
        yield from marked_imports(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from marked_imports(item)

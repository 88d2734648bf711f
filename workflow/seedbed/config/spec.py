"""The run spec: all that decides one run's training and logs, as plain data."""

from collections.abc import Iterator
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from seedbed.records import Record, from_plain

Call = str | dict[str, dict[str, Any]]
FROM_ENV = "from_env"
# The key of a result's digest in JSON. Users read it in `run.json`, and stored specs have it in their references.
DIGEST_KEY = "weights_sha256"


@dataclass(frozen=True)
class Capabilities:
    """What a runner can do for a run."""

    # False for a policy that is only evaluated, at step 0. Its budget is 0 steps.
    trains: bool = True
    # Whether an interrupted run goes on from a checkpoint. Otherwise it starts afresh.
    pauses: bool = False
    # Whether it then ends as an unbroken run would. Only then does a search pause its trials.
    resumes_exactly: bool = False
    # Whether it saves a policy for evaluations, tests and videos. Its runner is then a `PolicyRunner`.
    plays: bool = False


@dataclass(frozen=True)
class RunSpec:
    """All that decides one run's training and logs. Each runner has a subclass, which adds its own fields.

    Fields at their defaults are left out of the stored form and the fingerprint.
    So a default here can never change, and a new field's default must mean "as before".
    """

    # Chooses the runner.
    algo: str
    seed: int = 0
    steps: int | None = None

    env_id: str | None = None
    entry_point: str | None = None
    # The import path of a PettingZoo env, whose players share the run's policy. It stands in place of both.
    team: str | None = None
    # "mean" or "sum", of the players' returns.
    team_return: str = "mean"
    # Whether a player's observation ends with its number. It is the agent's choice, but a script's policy has it too.
    team_ids: bool = False
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    env_wrappers: list[Call] = field(default_factory=list)
    info: dict[str, str] = field(default_factory=dict)
    own_process: bool = False
    batched: bool = False

    wrappers: list[Call] = field(default_factory=list)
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

    # The library that the methods name. In lower case, it is a key of a result's `versions`.
    library: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        # Without an `algo`, it stands for an env alone.
        if type(self) is RunSpec and self.algo:
            raise TypeError("This spec has lost its runner's fields. Use `load_spec`, or `AnySpec` in a record.")

    @classmethod
    def of(cls, spec: "RunSpec") -> Self:
        """The spec, typed as one of this runner's."""
        assert isinstance(spec, cls)
        return spec

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities()

    @property
    def env_source(self) -> str | None:
        """What the env is made from, as the config names it."""
        return self.env_id or self.entry_point or self.team

    def to_dict(self) -> dict[str, Any]:
        """The stored form: the fields that are not at their defaults."""
        defaults = _defaults(type(self))
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def with_defaults(self) -> dict[str, Any]:
        """All that the run trains with, for trackers."""
        return asdict(self)

    def effective_fields(self) -> dict[str, Any]:
        """The stored form as training meets it: equal for specs that differ only in wording or in what they log."""
        return self.to_dict()

    # The user's code that the spec names.

    def all_wrappers(self) -> list[Call]:
        return [*self.env_wrappers, *self.wrappers]

    def env_import_paths(self) -> list[str]:
        """What the env and its wrappers name in Python code, the env's own first."""
        own = [path for path in (self.entry_point, self.team) if path]
        if self.env_id and ":" in self.env_id:
            own.append(self.env_id.partition(":")[0])
        others = {*called_paths(self.all_wrappers()), *marked_imports(self.env_kwargs)}
        return list(dict.fromkeys([*sorted(own), *sorted(others)]))

    def agent_import_paths(self) -> list[str]:
        """What the runner's own fields name in Python code."""
        return []

    def program_words(self) -> list[str]:
        """The words of the command line, if another program trains the run. The files that they name are its code."""
        return []

    def import_paths(self) -> list[str]:
        return sorted({*self.env_import_paths(), *self.agent_import_paths()})

    def with_import_paths(self, paths: list[str]) -> Self:
        """A spec that is never trained, and whose agent's code is also that of these import paths."""
        return replace(self, wrappers=[*self.wrappers, *paths])

    def for_evaluation(self) -> Self:
        """The spec without what only training uses."""
        return self

    # What the report says of the run. Settings are named by their keys in the config.

    def algorithm_name(self) -> str:
        return self.algo

    def settings(self) -> dict[str, Any]:
        """The agent's rows in the table of settings."""
        own = {name: value for name, value in vars(self).items() if name not in _defaults(RunSpec)}
        return {"algo": self.algo, "steps": self.steps} | own

    def minor_settings(self) -> dict[str, Any]:
        """Rows that the table has only where they set the agents on one env apart."""
        found = {"env_kwargs": self.env_kwargs, "the env's wrappers": self.env_wrappers}
        if not self.capabilities.plays:
            return dict(found)
        return found | {
            "evaluation.every": self.eval_every,
            "evaluation.episodes": self.eval_episodes,
            "evaluation.deterministic": self.eval_deterministic,
            "evaluation.max_episode_steps": self.eval_max_episode_steps,
        }

    def changed_settings(self) -> dict[str, Any]:
        """The settings that are off their defaults, for the methods."""
        return {name: value for name, value in self.to_dict().items() if name not in _defaults(RunSpec)}

    def logs_its_updates(self, steps: int) -> bool:
        """Whether a run of so many steps that has no tag under `train/` has surely never updated its policy."""
        return False


SpecT = TypeVar("SpecT", bound=RunSpec)


_DEFAULTS: dict[type[RunSpec], dict[str, Any]] = {}


def _defaults(kind: type[RunSpec]) -> dict[str, Any]:
    if kind not in _DEFAULTS:
        _DEFAULTS[kind] = {
            f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(kind)
        }
    return _DEFAULTS[kind]


class RunReference(Record, frozen=True):
    """The final policy of another run in the same store, to start from or to play against."""

    fingerprint: str
    # Of its result, since a run that was trained again elsewhere may have ended otherwise.
    digest: str = msgspec.field(name=DIGEST_KEY)

    @classmethod
    def in_spec(cls, value: dict[str, Any]) -> "RunReference | None":
        """The reference that a mapping in a spec stands for, if it is one."""
        return from_plain(value, cls) if set(value) == {"fingerprint", DIGEST_KEY} else None


def called_paths(calls: list[Call]) -> list[str]:
    """The import paths of some calls, and of the objects among their arguments."""
    return [*(split_call(call)[0] for call in calls), *marked_imports(calls)]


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
    """Yields the dotted path of each `{import: path}` in plain data."""
    if is_import(value):
        yield str(value["import"]).replace(":", ".")
        yield from marked_imports(value.get("with"))
    elif isinstance(value, dict):
        yield from marked_imports(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from marked_imports(item)

"""The building blocks of the config: shared types, and the sections that may stand at any level."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from seedbed.config.sizes import MAX_DEPTH

MAX_RUNS = 100_000
MAX_SWEPT_KEYS = 100
DEFAULT_SEEDS = [0, 1, 2, 3, 4]


class Section(BaseModel):
    """A mapping in the config. An unknown key is an error, and a null stands for the key's default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    # Keys for which a null says something else than the default.
    keeps_nulls: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def known_keys(cls) -> list[str]:
        """The keys that may stand in it."""
        return list(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _null_means_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        unset = cls.model_fields.keys() - cls.keeps_nulls
        return {key: value for key, value in data.items() if value is not None or key not in unset}


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}")
    return value


def _whole_number(value: Any) -> Any:
    """Lets text such as "1e5" stand for a count."""
    if isinstance(value, str) and "e" in value.lower():
        try:
            return float(value)
        except ValueError:
            return value
    return _no_boolean(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _as_text(value: Any) -> Any:
    return str(value) if _is_number(value) else value


def as_list(value: Any) -> Any:
    """Lets a single value stand for a list of one."""
    return value if isinstance(value, list) else [value]


def import_path(path: str) -> str:
    parts = path.replace(":", ".", 1).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise ValueError(f"{path!r} is no import path. Write module.Name, such as my_code.MyClass")
    return ".".join(parts)


def checked_call(item: Any) -> Any:
    if isinstance(item, str):
        return import_path(item)
    if isinstance(item, dict) and len(item) == 1:
        [(path, arguments)] = item.items()
        if arguments is None or arguments == {}:
            return import_path(path)
        if isinstance(arguments, dict):
            return {import_path(path): arguments}
    raise ValueError("must be an import path, or {import.path: {argument: value}}")


def _seeds(value: Any) -> list[int]:
    """The seeds that a count or a list stands for."""
    numbers = []
    for item in as_list(value):
        if isinstance(item, str) and item.isdecimal():
            item = int(item)
        if not _is_number(item) or item % 1 != 0:
            raise ValueError(f"must be a count such as 5, or a list such as [1, 2, 3], not {value!r}")
        numbers.append(int(item))
    if isinstance(value, list):
        seeds = numbers
    else:
        [count] = numbers
        if count > MAX_RUNS:
            raise ValueError(f"asks for over {MAX_RUNS:,} runs. For one particular seed, write a list: [{value}]")
        seeds = list(range(count))
    if not seeds:
        raise ValueError("needs at least one seed")
    if min(seeds) < 0 or max(seeds) >= 2**32:
        raise ValueError("each seed must lie between 0 and 4294967295")
    if len(set(seeds)) < len(seeds):
        raise ValueError("holds a seed twice, which would count one run as two. Remove the repeat")
    return seeds


def dotted_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Bounds the keys of a sweep or a search's space, which are nested later."""
    if len(values) > MAX_SWEPT_KEYS:
        raise ValueError(f"has over {MAX_SWEPT_KEYS} keys. Move those that have one value out of it")
    for key in values:
        if key.count(".") >= MAX_DEPTH:
            raise ValueError(f"{key[:40]}… is nested over {MAX_DEPTH} levels deep. Check its dots")
    return values


Count = Annotated[int, Field(ge=1), BeforeValidator(_whole_number)]
CountOrZero = Annotated[int, Field(ge=0), BeforeValidator(_whole_number)]
Number = Annotated[float, BeforeValidator(_no_boolean)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_no_boolean)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_no_boolean)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_as_text, json_schema_input_type=str | float)]
Texts = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=list[str | float] | str)]
ImportPath = Annotated[str, AfterValidator(import_path)]
Calls = Annotated[
    list[Annotated[Any, AfterValidator(checked_call)]],
    BeforeValidator(as_list, json_schema_input_type=list[str | dict[str, Any]] | str),
]
Seeds = Annotated[list[int], BeforeValidator(_seeds, json_schema_input_type=int | list[int])]
Sweep = Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], AfterValidator(dotted_keys)]


class EvaluationConfig(Section):
    """Runs are evaluated at step 0, periodically and at the end, on separately seeded envs."""

    every: CountOrZero = 10_000
    """Env steps between evaluations. 0 evaluates only at the start and the end."""
    episodes: Count = 10
    """Episodes in each evaluation during training."""
    final_episodes: Count = 50
    """Episodes behind a run's score. Changing it trains nothing."""
    deterministic: bool = True
    """Whether the policy takes its most likely action."""
    n_envs: Count = 10
    """The most env copies that play at once. Lower it for costly envs."""
    max_episode_steps: Count = 200_000
    """Cuts an evaluation episode that never ends."""


class Checkpoint(Section):
    """A checkpoint is taken between two updates, when either interval has passed."""

    every_minutes: Positive = 5
    """Minutes between checkpoints: the most work that a kill can cost."""
    every_steps: Count | None = None
    """Env steps between checkpoints."""
    keep: Count = 2
    """Checkpoints kept while a run trains, in case the newest is damaged."""


class Stop(Section):
    """Rules that end a run before its `steps` are spent."""

    at_threshold: bool = False
    """Stops at the first evaluation that meets the env's `threshold`."""
    max_seconds: Positive | None = None
    """Stops after this much training time, summed over resumes. It may be the only budget."""


class BudgetKeys(Section):
    """Keys for the top level, an env or an agent."""

    seeds: Seeds | None = None
    """A count (5 means 0 to 4) or a list. Default: 5."""
    steps: Count | None = None
    """Env steps per run."""
    env_seeds: Literal["sb3", "independent"] | None = None
    """`sb3` seeds env k with the run's seed + k; `independent` with a hash. Default: `independent` if `n_envs` > 1."""
    evaluation: EvaluationConfig = EvaluationConfig()
    """See Evaluation."""
    checkpoint: Checkpoint = Checkpoint()
    """See Checkpoint."""
    stop: Stop = Stop()
    """See Stop."""


class CodeKeys(Section):
    """Keys for an env, an agent or a game that say [which edits train again](editing.md)."""

    depends_on: Texts = []
    """Files or folders whose content decides training, such as data that your env reads."""
    code_version: Text | None = None
    """A label in place of your code's hash. Edits train nothing until you change it."""

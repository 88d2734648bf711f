"""The keys of an entry of `envs`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from seedbed.config.schema.common import (
    BudgetKeys,
    Calls,
    CodeKeys,
    Count,
    ImportPath,
    Number,
    Positive,
    Section,
    Sweep,
    Text,
)
from seedbed.config.schema.metrics import Bounds, MetricOrTag


class ThresholdConfig(Section):
    """What counts as solving an env. A plain number stands for `{value: number}`."""

    tag: Text = "eval/mean_reward"
    """The logged series to watch; `eval/KEY` for an info key, such as a win rate."""
    value: Number
    """The value to reach."""
    below: bool = False
    """Whether lower is better."""

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, data: Any) -> Any:
        return data if isinstance(data, dict | ThresholdConfig) else {"value": data}


# The validator changes nothing. It tells the JSON schema that a plain number is allowed.
ThresholdOrNumber = Annotated[
    ThresholdConfig, BeforeValidator(lambda value: value, json_schema_input_type=ThresholdConfig | float)
]


class EnvTest(Section):
    """One more evaluation of every run on an env. It trains nothing."""

    id: Text | None = None
    """Another Gymnasium id to play on. It gets the env's `wrappers`, but not its `kwargs`."""
    entry_point: ImportPath | None = None
    """Your own env class or function, in place of `id`."""
    kwargs: dict[str, Any] = {}
    """Replaces these arguments of the env."""
    wrappers: Calls = []
    """More wrappers, outside the env's own and inside the agent's."""
    episodes: Count | None = None
    """Episodes to play. Default: `evaluation.final_episodes`."""
    model: Literal["final", "best"] = "final"
    """The `final` or the `best` model."""
    deterministic: bool | None = None
    """Takes the most likely action. Default: `evaluation.deterministic`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.id and self.entry_point:
            raise ValueError("has both id and entry_point. Keep one")
        return self

    @property
    def is_on_another_env(self) -> bool:
        return bool(self.id or self.entry_point)


def _score_range(bounds: list[float]) -> list[float]:
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise ValueError("must be two numbers, the lower first, such as [0, 500]")
    return bounds


class Env(CodeKeys, BudgetKeys):
    """An entry of `envs`."""

    id: Text | None = None
    """The Gymnasium id. Default: the entry's name."""
    entry_point: ImportPath | None = None
    """Your own env class or function, in place of `id`."""
    team: ImportPath | None = None
    """A PettingZoo env, in place of `id`: its module, class or function. Its players share the agent's policy."""
    team_return: Literal["mean", "sum"] = "mean"
    """A team's return is the `mean` or the `sum` of its players' returns."""
    preset: Literal["atari", "minigrid", "none"] | None = None
    """[Standard preprocessing](atari.md): `atari`, `minigrid` or `none`. Default: by the id."""
    kwargs: dict[str, Any] = {}
    """Arguments of the env."""
    wrappers: Calls = []
    """Gymnasium wrappers that are part of the task: returns are measured outside them."""
    own_process: bool = False
    """Gives each copy of the env its own process."""
    batched: bool = False
    """Steps all copies in one call: the id's own vector env, or one from `entry_point(num_envs, **kwargs)`."""
    replay: bool = True
    """`false` avoids extra env steps for checks and resumes, as on a robot or a paid service."""
    score_range: Annotated[list[Number], AfterValidator(_score_range)] | None = None
    """The scores that map to 0 and 1 in statistics across envs. It is only a scale."""
    bounds: Bounds | None = None
    """The lowest and highest possible return, such as `[0, 500]` or `[null, 0]`. Default: a stock env's."""
    score: MetricOrTag | None = None
    """The headline metric on this env; see Metric. Default: the top level's."""
    margin: Positive | None = None
    """The `margin` of `decide` on this env."""
    info: dict[str, Literal["sum", "mean", "last", "min", "max", "ignore"]] = {}
    """How each `info` key (globs allowed) is reduced per episode. Default: [by the key](own-code.md#info-keys)."""
    threshold: ThresholdOrNumber | None = None
    """See Threshold."""
    tests: dict[str, EnvTest] = {}
    """See EnvTest."""
    sweep: Sweep = {}
    """Dotted keys with lists of values, such as `kwargs.g: [2, 10]`. Each combination becomes an env."""

    @field_validator("sweep")
    @classmethod
    def _sweeps_no_sweep(cls, sweep: dict[str, list[Any]]) -> dict[str, list[Any]]:
        if any(key.partition(".")[0] == "sweep" for key in sweep):
            raise ValueError("cannot sweep `sweep`. List each key with its values")
        return sweep

    @model_validator(mode="after")
    def _fits_a_batch(self) -> Self:
        if not self.batched:
            return self
        if self.own_process:
            raise ValueError("has both batched and own_process, which is for single envs. Keep one")
        if self.wrappers or any(test.wrappers for test in self.tests.values()):
            raise ValueError(
                "is batched, and `wrappers` are for single envs, also in its tests. Wrap the vector env in an "
                "`entry_point`, or remove `batched`"
            )
        return self

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.id and self.entry_point:
            raise ValueError("has both id and entry_point. Keep one")
        return self

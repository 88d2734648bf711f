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
    import_path,
)
from seedbed.config.schema.metrics import Bounds, MetricOrTag

WRAP_THE_TEAM = "Wrap the PettingZoo env in a function that `team` names"
ModuleOrImportPath = Annotated[str, AfterValidator(lambda path: path if path.isidentifier() else import_path(path))]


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
    team: ModuleOrImportPath | None = None
    """Another PettingZoo env, in a test of a team."""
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
        _refuse_two_sources(self)
        return self

    @property
    def is_on_another_env(self) -> bool:
        return bool(self.id or self.entry_point or self.team)


def _refuse_two_sources(env: "Env | EnvTest") -> None:
    given = [key for key in ("id", "entry_point", "team") if getattr(env, key)]
    if len(given) > 1:
        raise ValueError(f"has both {given[0]} and {given[1]}. Keep one")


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
    team: ModuleOrImportPath | None = None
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
        _refuse_two_sources(self)
        return self

    @model_validator(mode="after")
    def _fits_a_team(self) -> Self:
        for name, test in self.tests.items():
            if test.is_on_another_env and bool(test.team) != bool(self.team):
                if self.team:
                    raise ValueError(f"is a team, so its test {name} needs a PettingZoo env. Name that with `team`")
                raise ValueError(f"is no team, so its test {name} cannot be one. Give the test an `id`")
        if not self.team:
            if self.team_return != "mean":
                raise ValueError("has team_return, but no `team`. Name a PettingZoo env with `team`, or remove it")
            return self
        if self.batched:
            raise ValueError("has both team and batched. Remove `batched`: the agent's `n_envs` sets a team's copies")
        if self.preset not in (None, "none"):
            raise ValueError(f"is a team, and the preset {self.preset} is for Gymnasium envs. {WRAP_THE_TEAM}")
        if self.wrappers or any(test.wrappers for test in self.tests.values()):
            raise ValueError(f"is a team, and `wrappers` are for Gymnasium envs, also in its tests. {WRAP_THE_TEAM}")
        return self

    @property
    def source(self) -> str | None:
        """What the env is made from."""
        return self.id or self.entry_point or self.team

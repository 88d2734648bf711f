"""The config's keys. The JSON schema and the reference page are generated from these models."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from seedbed.config.schema.agents import Agent, AgentSettings
from seedbed.config.schema.analysis import Analysis
from seedbed.config.schema.common import (
    BudgetKeys,
    CodeKeys,
    Count,
    Section,
    Seeds,
    Share,
    Text,
    Texts,
    as_list,
)
from seedbed.config.schema.envs import Env
from seedbed.config.schema.imports import Import
from seedbed.config.schema.metrics import DecideConfig, MetricOrTag
from seedbed.config.schema.paper import Paper


class RoleConfig(AgentSettings):
    """One side of a game: the keys of an agent, and these."""

    initial: Texts = []
    """Members to begin with: model files, import paths of scripted policies, or `random`."""
    warm_start: Share = 0.0
    """With `nash`, the chance that a new member starts from one drawn from its own mixture."""
    fixed: bool = False
    """Trains nothing: the role keeps its initial members."""
    stop_at_win_rate: Share | None = None
    """Ends a member's training at the first evaluation with this win rate. Needs `payoff.win`."""


class Payoff(Section):
    """What the first role gains and the second loses."""

    win: Text | None = None
    """Takes the win rate, by `terminated`, `truncated`, `return`, `info.KEY` or an import path. Default: its return."""


def _entries(value: Any) -> Any:
    """Lets a list of names stand for a mapping, and a bare `name:` for an entry with defaults."""
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        if len(set(value)) < len(value):
            raise ValueError("lists a name twice. Remove the repeat")
        return {name: {} for name in value}
    if isinstance(value, dict):
        return {name: {} if entry is None else entry for name, entry in value.items()}
    return value


class GameConfig(CodeKeys):
    """An entry of `games`."""

    env: Annotated[Text, AfterValidator(lambda path: path.replace(":", "."))]
    """A PettingZoo module, or the import path of a callable that makes an env."""
    kwargs: dict[str, Any] = {}
    """Arguments of the env."""
    roles: Annotated[dict[str, RoleConfig], BeforeValidator(_entries)]
    """The two players, under the env's names for them. The first one's members are the payoff's rows."""
    method: Literal["nash", "alternate", "population"] = "nash"
    """How opponents and starting weights are chosen."""
    population: Count | None = None
    """Members per role and round, for `method: population`."""
    rounds: Count = 10
    """Rounds of responses after the first members. Raising it trains only the new ones."""
    steps: Count | None = None
    """Env steps per member. Default: the top level's."""
    seeds: Seeds | None = None
    """Repeats of the whole game. Default: the top level's."""
    episodes: Annotated[Count, Field(ge=2)] = 100
    """Episodes per payoff cell."""
    deterministic: bool = False
    """Whether members take their most likely action, as opponents and in payoff cells."""
    replay: bool = True
    """As on an env."""
    payoff: Payoff = Payoff()
    """See Payoff."""


class Config(BudgetKeys):
    """The top level. An experiment needs `name` and one of: `envs` with `agents` and a budget; `imports`; `games`."""

    name: Text
    """Outputs go to `results_dir/name`."""
    results_dir: Text = "results"
    """The folder of all experiments."""
    store_dir: Text | None = None
    """The run store. Default: `.store` in `results_dir`."""
    envs: Annotated[
        dict[str, Env], BeforeValidator(_entries, json_schema_input_type=dict[str, Env | None] | list[str])
    ] = {}
    """A list of Gymnasium ids, or see Env."""
    agents: Annotated[
        dict[str, Agent], BeforeValidator(_entries, json_schema_input_type=dict[str, Agent | None] | list[str])
    ] = {}
    """See Agent."""
    score: MetricOrTag | None = None
    """The headline metric; see Metric. Default: the return in the final evaluation."""
    metrics: dict[str, MetricOrTag] = {}
    """More metrics, each with tables and figures of its own; see Metric."""
    decide: DecideConfig | None = None
    """See Decide."""
    analysis: Analysis = Analysis()
    """See Analysis."""
    paper: Paper = Paper()
    """See Paper."""
    video: bool = False
    """Records each agent's median seed on each env. Needs the `video` extra."""
    precheck: bool = True
    """Tries each env and each agent's first update before any job. Turn it off where envs run only on compute nodes."""
    imports: Annotated[list[Import], BeforeValidator(as_list)] = []
    """See Import."""
    games: dict[str, GameConfig] = {}
    """See Game."""

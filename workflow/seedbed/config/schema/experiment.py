"""The config's keys. The JSON schema and the reference page are generated from these models."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from seedbed.config.schema.agents import Agent, AgentSettings
from seedbed.config.schema.analysis import Analysis
from seedbed.config.schema.common import (
    DEFAULT_SEEDS,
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
from seedbed.config.validation import InvalidKeyError, name_problem


class RoleConfig(AgentSettings):
    """One side of a game."""

    initial: Texts = []
    """Members to begin with: model files, import paths of scripted policies, or `random`."""
    warm_start: Share = 0.0
    """With `nash`, the chance that a new member starts from one drawn from its own mixture."""
    fixed: bool = False
    """Trains nothing: the role keeps its initial members."""
    stop_at_win_rate: Share | None = None
    """Ends a member's training at the first evaluation with this win rate. Needs `payoff.win`."""

    @model_validator(mode="after")
    def _keys_fit_a_game(self) -> Self:
        if self.fixed and not self.initial:
            raise InvalidKeyError("fixed", "needs members to keep. Add `initial: [random]`, or a model file")
        if self.init_from:
            raise InvalidKeyError("init_from", "in a game, list the model under `initial`")
        if self.seeds:
            raise InvalidKeyError("seeds", "both roles share their seeds. Move the key to the game")
        if self.stop.at_threshold:
            raise InvalidKeyError("stop.at_threshold", "in a game, use stop_at_win_rate")
        return self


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
    """The two sides, each a player's name or a glob of players. The first one's members are the payoff's rows."""
    team_return: Literal["mean", "sum"] = "mean"
    """A role's return is the `mean` or the `sum` of its players' returns."""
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
    """See Env."""
    payoff: Payoff = Payoff()
    """See Payoff."""

    @model_validator(mode="after")
    def _roles_fit_the_method(self) -> Self:
        if len(self.roles) != 2:
            raise InvalidKeyError("roles", f"needs exactly two roles, not {len(self.roles)}")
        if problem := name_problem(self.roles):
            raise InvalidKeyError("roles", problem)
        if (self.method == "population") != (self.population is not None):
            raise ValueError("`method: population` and `population: N` go together. Give both or neither")
        for name, role in self.roles.items():
            if role.warm_start and self.method != "nash":
                raise InvalidKeyError(f"roles.{name}.warm_start", "applies to `method: nash`; others always go on")
            if role.stop_at_win_rate and not self.payoff.win:
                raise InvalidKeyError(f"roles.{name}.stop_at_win_rate", "needs `payoff: {win: ...}` on the game")
        return self


class Config(BudgetKeys):
    """The top level. An experiment needs `name` and one of: `envs` with `agents` and a budget; `imports`; `games`."""

    name: Text
    """Outputs go to `results_dir/name`."""
    results_dir: Text = "results"
    """The folder of all experiments."""
    store_dir: Text | None = None
    """Where trained runs are kept. Default: `.store` in `results_dir`."""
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

    @model_validator(mode="after")
    def _has_work_and_usable_names(self) -> Self:
        problems = {
            "name": name_problem([self.name]),
            "envs": name_problem(self.envs, reserved="all"),
            "games": name_problem(self.games),
        }
        for key, problem in problems.items():
            if problem:
                raise InvalidKeyError(key, problem)
        if not (self.agents or self.imports or self.games):
            raise InvalidKeyError("agents", "there is nothing to do. Add agents with envs and steps, imports or games")
        if self.agents and not self.envs:
            raise InvalidKeyError("envs", "the agents have no env. Add one, such as `envs: [CartPole-v1]`")
        return self

    @model_validator(mode="after")
    def _fill_in_defaults(self) -> Self:
        for name, env in self.envs.items():
            if not (env.id or env.entry_point or env.team):
                env.id = name
        for game in self.games.values():
            game.seeds = game.seeds or self.seeds or DEFAULT_SEEDS
        return self

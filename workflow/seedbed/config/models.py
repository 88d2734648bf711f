"""The config's keys. The JSON schema and the reference page are generated from these models."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from seedbed.config.metrics import Bounds, Decide, MetricOrTag
from seedbed.config.sections import (
    Budget,
    Calls,
    Count,
    ImportPath,
    Number,
    Positive,
    Section,
    Seeds,
    Share,
    Text,
    Texts,
    as_list,
)


class Threshold(Section):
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
        return data if isinstance(data, dict | Threshold) else {"value": data}


# The validator changes nothing. It tells the JSON schema that a plain number is allowed.
ThresholdOrNumber = Annotated[Threshold, BeforeValidator(lambda value: value, json_schema_input_type=Threshold | float)]


class EnvTest(Section):
    """One more evaluation of every run on an env. It trains nothing."""

    kwargs: dict[str, Any] = {}
    """Replaces these arguments of the env."""
    episodes: Count | None = None
    """Default: `evaluation.final_episodes`."""
    model: Literal["final", "best"] = "final"
    """Which of the run's models plays."""
    deterministic: bool | None = None
    """Default: `evaluation.deterministic`."""


def _score_range(bounds: list[float]) -> list[float]:
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise ValueError("must be two numbers, the lower first, such as [0, 500]")
    return bounds


class OwnCode(Section):
    """Keys that say when a change to the user's code or data makes a new run."""

    depends_on: Texts = []
    """Files or folders whose content decides training, such as data that your env reads."""
    code_version: Text | None = None
    """A label that stands in for the hash of your code, so that edits train nothing until you change it."""


class Env(OwnCode, Budget):
    """An entry of `envs`."""

    id: Text | None = None
    """The Gymnasium id. Default: the entry's name."""
    entry_point: ImportPath | None = None
    """Your own env class or function, in place of `id`."""
    preset: Literal["atari"] | None = None
    """`atari` gives each agent the usual preprocessing, policy and evaluation, and the env its `score_range`."""
    kwargs: dict[str, Any] = {}
    """Arguments of the env."""
    wrappers: Calls = []
    """Gymnasium wrappers that are part of the task: returns are measured outside them."""
    own_process: bool = False
    """Gives each copy of the env a process of its own, for a simulator that has one world a process."""
    score_range: Annotated[list[Number], AfterValidator(_score_range)] | None = None
    """The scores that map to 0 and 1 in statistics across envs. It is only a scale."""
    bounds: Bounds | None = None
    """What a return cannot pass, such as `[0, 500]` or `[null, 0]`. Intervals and bands stay inside."""
    score: MetricOrTag | None = None
    """The headline metric on this env; see Metric. Default: the top level's."""
    margin: Positive | None = None
    """The `margin` of `decide` on this env."""
    info: dict[str, Literal["sum", "mean", "last", "min", "max", "ignore"]] = {}
    """How each `info` key (globs allowed) is reduced per episode."""
    threshold: ThresholdOrNumber | None = None
    """See Threshold."""
    tests: dict[str, EnvTest] = {}
    """See EnvTest."""

    @model_validator(mode="before")
    @classmethod
    def _margin_as_at_the_top(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "decide" not in data:
            return data
        if not isinstance(data["decide"], dict) or set(data["decide"]) != {"margin"}:
            raise ValueError("`decide` goes at the top level. An env takes only its `margin`")
        return {key: value for key, value in data.items() if key != "decide"} | data["decide"]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.id and self.entry_point:
            raise ValueError("has both id and entry_point. Keep one")
        return self


class Noise(Section):
    """Action noise for DDPG, TD3, SAC and their kin."""

    type: Literal["normal", "ornstein-uhlenbeck"] = "normal"
    """The kind of noise."""
    std: Positive = 0.1
    """Its standard deviation, on actions scaled to -1..1."""


class Normalize(Section):
    """The arguments of SB3's `VecNormalize`. `normalize: true` takes these defaults."""

    norm_obs: bool = True
    """Normalises observations."""
    norm_reward: bool = True
    """Normalises the rewards that the agent learns from; logged returns stay raw."""
    clip_obs: Positive = 10.0
    """Largest normalised observation."""
    clip_reward: Positive = 10.0
    """Largest normalised reward."""
    gamma: Share = 0.99
    """Discount of the running return."""
    epsilon: Positive = 1e-8
    """Keeps the division safe."""
    norm_obs_keys: list[str] | None = None
    """Keys of a dict observation to normalise. Default: all."""


def _normalize(value: Any) -> Any:
    if not isinstance(value, bool | dict | Normalize | None):
        raise ValueError(f"must be true, false or VecNormalize's arguments, not {value!r}")
    if value is True:
        return {}
    if value is False:
        return None
    return value


def _device(device: str) -> str:
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", device.lower()):
        raise ValueError(f"must be cpu, cuda, cuda:N or mps, not {device!r}: the device is part of what a run is")
    return device.lower()


class AgentSettings(OwnCode, Budget):
    """The keys of an agent. Each may also stand under `per_env` and in `sweep`."""

    algo: Text | None = None
    """An SB3 or sb3-contrib algorithm (not ARS), or the import path of a subclass. Default: the entry's name."""
    policy: Text | None = None
    """An SB3 policy name or an import path. Default: `MlpPolicy`, or `MlpLstmPolicy` for RecurrentPPO."""
    params: dict[str, Any] = {}
    """Arguments of the algorithm. `lin_X` falls from X to 0 over the budget."""
    n_envs: Count = 1
    """Env copies that collect experience."""
    vec_env: Literal["dummy", "subprocess"] = "dummy"
    """Whether the copies share the trainer's process or each have their own."""
    normalize: Annotated[Normalize | None, BeforeValidator(_normalize, json_schema_input_type=Normalize | bool)] = None
    """`true`, or see Normalize."""
    env_kwargs: dict[str, Any] = {}
    """Arguments of the env for this agent alone, such as the kind of observation."""
    wrappers: Calls = []
    """Gymnasium wrappers that are part of the agent: returns are measured inside them."""
    vec_wrappers: Calls = []
    """SB3 vector wrappers, applied before `normalize`."""
    frame_stack: Count = 1
    """Observations stacked into one."""
    noise: Noise | None = None
    """See Noise."""
    callbacks: Calls = []
    """SB3 callbacks. Their attributes are checkpointed."""
    writers: Calls = []
    """Your own writers of statistics, beside TensorBoard and the live CSV."""
    required_fields: Texts = []
    """The live CSV writes no row until one has all these keys."""
    log_interval: Count | None = None
    """Rollouts (on-policy) or episodes (off-policy) between logging steps. Default: the algorithm's."""
    engine: Literal["sb3", "fast"] = "sb3"
    """`sb3` is bit-identical to plain SB3; `fast` is the same algorithm with less overhead."""
    device: Annotated[str, AfterValidator(_device)] = "cpu"
    """`cpu`, `cuda`, `cuda:N` or `mps`."""
    torch_threads: Count = 1
    """Threads for the networks. The weights depend on it."""
    zoo: bool | str = False
    """`true` takes RL Zoo's tuned settings; a path, a YAML or Python file in its format, or a saved `config.yml`."""
    zoo_entry: Text | None = None
    """The entry to take, in place of the env's own."""
    init_from: Text | None = None
    """A `model.zip` to start from. It may hold `{seed}`."""
    resources: dict[str, int | float | str | None] = {}
    """Snakemake resources of the training job, such as `mem_mb`, `runtime`, `gpu` or `slurm_partition`."""


class Agent(AgentSettings):
    """An entry of `agents`."""

    only: Texts | None = None
    """The envs that this agent trains on. Default: all."""
    per_env: dict[str, AgentSettings] = {}
    """Settings for one env."""
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Dotted keys with lists of values. Each combination becomes an agent."""


FigureFormats = Annotated[list[Literal["png", "pdf", "svg"]], Field(min_length=1), BeforeValidator(as_list)]


class Analysis(Section):
    """Tables and figures. No key here trains anything."""

    tags: Texts = ["eval/mean_reward", "episode/*"]
    """The tags (globs allowed) that get curves. If none of the defaults was logged, all tags are taken."""
    smooth: Count = 1
    """Window of a trailing mean, in a run's logged points."""
    x: Literal["step", "seconds"] = "step"
    """What curves are drawn against. `seconds` is training time."""
    interval: Literal["t", "percentile", "bounded"] = "t"
    """How 95% intervals are made. `bounded` always holds, and is wide. `percentile` is rliable's, and too narrow."""
    diverged: Literal["floor", "drop"] = "floor"
    """Whether a diverged run counts at the worst score, or is left out of the statistics."""
    baseline: Text | None = None
    """Compares every agent with this one, in place of all pairs."""
    show_runs: bool = False
    """Draws each run faintly behind its mean."""
    labels: dict[str, Text] = {}
    """Names to show for agents, envs and tags in figures and typeset tables."""
    order: Texts = []
    """Agents and envs to show first, in this order."""
    formats: FigureFormats = ["png", "pdf"]
    """File types of the figures."""


class Import(Section):
    """An entry of `imports`: one of `path`, `zoo` and `scores`."""

    path: Text | None = None
    """A pattern of folders or files, with `*`, `{env}`, `{agent}`, `{seed}` and `{name,REGEX}`."""
    run: Text | None = None
    """A pattern for the `run` column, where `path` is a CSV of many runs, as `seedbed export` writes."""
    zoo: Text | None = None
    """RL Zoo's log folder."""
    scores: Text | None = None
    """A CSV with the columns env, agent, seed and score."""
    env: Text | None = None
    """The env's name, where the source does not give it."""
    agent: Text | None = None
    """The agent's name, where the source does not give it."""
    tags: dict[str, Text] = {}
    """Renames, from old to new. A `*` in the new name repeats what the old one's matched."""
    score: MetricOrTag | None = None
    """Where its runs' score comes from; see Metric. Default: the env's."""
    on_restart: Literal["offset", "latest", "longest", "resume"] | None = None
    """What to do where a run's step counter starts again."""
    step_column: Text | None = None
    """The step column of a CSV, if it has no usual name."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a CSV whose numbers can be read in two ways."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [source for source in (self.path, self.zoo, self.scores) if source is not None]
        if len(sources) != 1:
            raise ValueError("needs exactly one of path, zoo and scores")
        return self


class Role(AgentSettings):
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


class Game(OwnCode):
    """An entry of `games`."""

    env: Annotated[Text, AfterValidator(lambda path: path.replace(":", "."))]
    """A PettingZoo module, or the import path of a callable that makes an env."""
    kwargs: dict[str, Any] = {}
    """Arguments of the env."""
    roles: Annotated[dict[str, Role], BeforeValidator(_entries)]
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
    payoff: Payoff = Payoff()
    """See Payoff."""


class Config(Budget):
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
    decide: Decide | None = None
    """See Decide."""
    analysis: Analysis = Analysis()
    """See Analysis."""
    video: bool = False
    """Records each agent's median seed on each env. Needs the `video` extra."""
    precheck: bool = True
    """Builds and steps each env and agent before any job starts. Turn it off where envs run only on compute nodes."""
    imports: Annotated[list[Import], BeforeValidator(as_list)] = []
    """See Import."""
    games: dict[str, Game] = {}
    """See Game."""

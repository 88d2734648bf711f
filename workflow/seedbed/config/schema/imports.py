"""The keys of an entry of `imports`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from seedbed.config.schema.common import Section, Text, Texts
from seedbed.config.schema.metrics import MetricOrTag


class LogKeys(Section):
    """How an import's or a script's logs are read."""

    tags: dict[str, Text] = {}
    """Renames, from old to new. A `*` in the new name repeats what the old one's matched."""
    score: MetricOrTag | None = None
    """Where its runs' score comes from; see Metric. Default: the env's."""
    on_restart: Literal["offset", "latest", "longest", "resume"] | None = None
    """What to do where a run's step counter starts again."""
    step_column: Text | None = None
    """The step column of a table. Default: chosen by its name."""
    steps_per: Annotated[float, Field(gt=0, lt=1e12)] | None = None
    """The env steps in one unit of the log's step, such as an epoch or an iteration."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a table whose numbers can be read in two ways."""


class ScriptLogKeys(LogKeys):
    """The keys under a command's `logs`."""

    path: Texts = []
    """Patterns of the files or folders to read, from the script's folder. Default: every log that it writes."""


class Import(LogKeys):
    """An entry of `imports`: one of `path`, `zoo`, `scores` and `results`."""

    path: Text | None = None
    """A pattern of folders or files, with `*`, `{env}`, `{agent}`, `{seed}` and `{name,REGEX}`."""
    zoo: Text | None = None
    """RL Zoo's log folder."""
    scores: Text | None = None
    """A CSV or JSON file of final scores, or a pattern of such files."""
    results: Text | None = None
    """The folder `results/NAME` of another Seedbed experiment."""
    envs: Texts = []
    """With `results`, the envs to bring in. Default: all."""
    agents: Texts = []
    """With `results`, the agents to bring in. Default: all."""
    env: Text | None = None
    """The env's name, where the source does not give it."""
    agent: Text | None = None
    """The agent's name, where the source does not give it."""
    run: Text | None = None
    """A pattern for the `run` column, where `path` is a table of many runs, as `seedbed export` writes."""
    split: dict[Literal["env", "agent", "seed"], Text | None] = {}
    """The columns for `env`, `agent` and `seed`, if they have unusual names. `null` means no such column."""
    columns: Text | None = None
    """A pattern for the names in a table with a column for each run. It may also hold `{tag}`."""
    on_restart: Literal["offset", "latest", "longest", "resume", "seeds"] | None = None  # type: ignore[assignment]
    """What to do where a run's step counter starts again. With `seeds`, each attempt is a run."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [source for source in (self.path, self.zoo, self.scores, self.results) if source is not None]
        if len(sources) != 1:
            raise ValueError("needs exactly one of path, zoo, scores and results")
        if (self.envs or self.agents) and self.results is None:
            raise ValueError(
                "has envs or agents, which choose among `results` only. To give a name, write env or agent"
            )
        return self

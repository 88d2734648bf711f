"""What the tables and figures need to know of an experiment, beside its runs."""

from dataclasses import dataclass, field

from seedbed.config.ablations import Ablation
from seedbed.config.atari.protocol import AtariProtocol
from seedbed.metrics import LAST_EPISODES, RETURN_TAG, RETURN_TAGS, ROLLOUT_TAG, Metric
from seedbed.status import Status
from seedbed.threshold import Threshold


@dataclass(frozen=True)
class AnalysisSettings:
    """The config's `analysis` section."""

    tags: list[str]
    smooth: int
    x: str
    interval: str
    baseline: str | None
    show_runs: bool
    labels: dict[str, str]
    order: list[str]
    formats: list[str]
    # The labels that are given as TeX, for figures and LaTeX.
    tex_labels: dict[str, str] = field(default_factory=dict)
    # By agent, as `#rrggbb`.
    colors: dict[str, str] = field(default_factory=dict)
    # What a curve's band shows: "ci", "se", "sd" or "range".
    band: str = "ci"


@dataclass(frozen=True)
class SweepPoint:
    """Where an agent or an env lies in a sweep."""

    # The entry of `agents` or `envs` that has the sweep.
    entry: str
    # Each swept key's value, as text.
    values: dict[str, str]


@dataclass(frozen=True)
class NamedCommit:
    """The commit whose code an agent runs."""

    # As the config has it.
    name: str
    id: str

    def __str__(self) -> str:
        return self.id[:10] if self.id.startswith(self.name) else f"{self.id[:10]} ({self.name})"


@dataclass(frozen=True)
class EnvSettings:
    """What the config says about judging runs on an env."""

    threshold: Threshold | None = None
    score: Metric = field(default_factory=Metric)
    # The other metrics that the env has, by name.
    metrics: dict[str, Metric] = field(default_factory=dict)
    # The final return, whatever the score is.
    returns: Metric = field(default_factory=Metric)
    # For an Atari game, how each agent plays it.
    atari: dict[str, AtariProtocol] = field(default_factory=dict)
    sweep: SweepPoint | None = None
    # The tests on another id or entry point, whose returns may have another scale.
    tests_elsewhere: list[str] = field(default_factory=list)
    # The first tag of the return of which all runs have a curve. None if there is none, or the runs are not read yet.
    return_tag: str | None = None
    # Of the agents that have `code`.
    commits: dict[str, NamedCommit] = field(default_factory=dict)

    @property
    def score_tag(self) -> str:
        """The tag of the score's curve."""
        tag = self.score.measure.tag
        if self.return_tag == ROLLOUT_TAG and self.score.measure == LAST_EPISODES:
            return ROLLOUT_TAG  # It is the mean of those episodes, and some imports have nothing else.
        return tag or self.return_tag or RETURN_TAG

    def tests(self) -> list[str]:
        """The names of the env's tests, each of which is also that of a metric."""
        return [name for name, metric in self.metrics.items() if metric.measure.test == name]

    def metric(self, name: str | None) -> Metric:
        """The name None is the score's."""
        return self.score if name is None else self.metrics[name]

    def metric_of(self, tag: str) -> Metric:
        """The metric whose bounds and floor hold for a tag's curve. Of those that fit, one with bounds goes first."""
        fitting = []
        for metric in (self.score, *self.metrics.values(), self.returns):
            how = metric.measure
            if not how.test and (how.tag == tag or (how.is_of_returns and tag in RETURN_TAGS)):
                fitting.append(metric)
        with_bounds = [metric for metric in fitting if metric.scale != metric.scale.without_bounds()]
        return next(iter(with_bounds + fitting), Metric())


@dataclass(frozen=True)
class ImportedScore:
    """A run of which only the final score is known."""

    env: str
    agent: str
    seed: int | str
    score: float | None
    status: Status
    score_source: str


@dataclass(frozen=True)
class Study:
    """An experiment, as the analysis sees it. Envs and agents are in the order in which they are shown."""

    name: str
    seedbed_version: str
    analysis: AnalysisSettings
    envs: dict[str, EnvSettings]
    agents: list[str]
    # By agent.
    sweep_points: dict[str, SweepPoint]
    imported_scores: list[ImportedScore]
    warnings: list[str]
    # Those of the config, to be masked wherever a text repeats them.
    secrets: list[str] = field(default_factory=list)
    # By agent.
    ablations: dict[str, Ablation] = field(default_factory=dict)

    def metric_names(self) -> list[str]:
        """Of the metrics beside the score."""
        return list(dict.fromkeys(name for env in self.envs.values() for name in env.metrics))

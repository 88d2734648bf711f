"""What the tables and figures need to know of an experiment, beside its runs."""

from dataclasses import dataclass, field

from seedbed.config.atari_protocol import AtariProtocol
from seedbed.metrics import RETURN_TAGS, Metric, Scale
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
class EnvSettings:
    """What the config says about judging runs on an env."""

    threshold: Threshold | None = None
    score: Metric = field(default_factory=Metric)
    # The other metrics that the env has, by name.
    metrics: dict[str, Metric] = field(default_factory=dict)
    # Only its bounds are set.
    returns: Scale = field(default_factory=Scale)
    # For an Atari game, how each agent plays it.
    atari: dict[str, AtariProtocol] = field(default_factory=dict)
    sweep: SweepPoint | None = None
    # The tests on another id or entry point, whose returns may have another scale.
    tests_elsewhere: list[str] = field(default_factory=list)

    def tests(self) -> list[str]:
        """The names of the env's tests, each of which is also that of a metric."""
        return [name for name, metric in self.metrics.items() if metric.measure.test == name]

    def metric(self, name: str | None) -> Metric:
        """The name None is the score's."""
        return self.score if name is None else self.metrics[name]

    def bounds_of(self, tag: str) -> Scale:
        """What is known to bound a tag's curve."""
        for metric in (self.score, *self.metrics.values()):
            if metric.measure.tag == tag and metric.scale != metric.scale.without_bounds():
                return metric.scale
        return self.returns if tag in RETURN_TAGS else Scale()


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

    def metric_names(self) -> list[str]:
        """Of the metrics beside the score."""
        return list(dict.fromkeys(name for env in self.envs.values() for name in env.metrics))

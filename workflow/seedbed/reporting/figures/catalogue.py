"""Which figures an experiment gets, and where each is saved under `plots/`."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from seedbed.names import folder_name
from seedbed.reporting.figures.printed_labels import key_name
from seedbed.reporting.text.wording import is_final_score, metric_name, tag_name
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.tuning.reporting.catalogue import search_figures

# When the metrics beside the score have more envs than this between them, each gets one page for all its envs.
_MOST_ENVS_OF_METRICS = 60
# File systems allow 255 bytes, for the suffix too.
_LONGEST_STEM = 220
ENV_SWEEP_DRAWER = "reporting.figures.env_sweep.score_by_env_key"
_KINDS = {
    "reporting.figures.curves.learning_curve": "curves",
    "reporting.figures.curves.env_grid": "curves",
    "reporting.figures.curves.diagnostics": "diagnostics",
    "reporting.figures.curves.iqm_curve": "iqm",
    "reporting.figures.curves.performance_profile": "profiles",
    "reporting.figures.scores.scores": "scores",
    "reporting.figures.scores.scores_on_each_env": "scores",
    "reporting.figures.scores.aggregates": "aggregates",
    "reporting.figures.scores.improvement": "improvement",
    "reporting.figures.sweep.score_by_key": "sweep",
    ENV_SWEEP_DRAWER: "sweep",
    "reporting.figures.threshold.time_to_threshold": "threshold",
    "reporting.figures.transfer.train_by_test": "transfer",
    "tuning.reporting.figures.trial_curves": "tuning-curves",
    "tuning.reporting.figures.score_by_keys": "tuning-keys",
    "tuning.reporting.figures.importance": "tuning-importance",
    "selfplay.reporting.figures.value_over_rounds": "value",
    "selfplay.reporting.figures.cross_play": "cross-play",
    "selfplay.reporting.figures.mixture_weights": "mixtures",
}


@dataclass(frozen=True)
class PlannedFigure:
    """A figure to draw."""

    # The env or game that it shows, or `ALL`.
    section: str
    # Its path under `plots/`, without the format's suffix.
    stem: str
    title: str
    # What `paper.figures` calls it.
    kind: str
    # Its function in this package, by name, so that listing figures needs no Matplotlib.
    drawer: str
    # What that function takes after the canvas.
    arguments: tuple[str | int, ...] = ()
    # The metric that takes the score's place in the findings.
    metric: str | None = None

    @property
    def drawer_path(self) -> str:
        return f"seedbed.{self.drawer}"


def catalogue(findings: Findings) -> list[PlannedFigure]:
    """The figures across envs, and then those of each env and game. In each, the other metrics follow the score."""
    figures = [*_scores_across_envs(findings), *_curves_across_envs(findings), *_sweeps_across_envs(findings)]
    if tested_envs(findings):
        figures.append(_figure(ALL, "transfer", "Train by test", "reporting.figures.transfer.train_by_test"))
    for env in findings.envs:
        figures += _on_env(findings, env)
    figures += _of_other_metrics(findings)
    for section, name, title, drawer, arguments in search_figures(findings):
        figures.append(_figure(section, name, title, drawer, *arguments))
    sections = {section: index for index, section in enumerate([ALL, *findings.envs])}
    return sorted(_with_distinct_stems(figures), key=lambda figure: sections.get(figure.section, len(sections)))


def _figure(section: str, name: str, title: str, drawer: str, *arguments: str | int) -> PlannedFigure:
    return PlannedFigure(section, f"{folder_name(section)}/{name}", title, _KINDS[drawer], drawer, arguments)


def _scores_across_envs(findings: Findings) -> Iterator[PlannedFigure]:
    if len(findings.sets.shared_envs) > 1:
        yield _figure(ALL, "aggregates", "Aggregate scores", "reporting.figures.scores.aggregates")
        yield _figure(ALL, "profiles", "Performance profiles", "reporting.figures.curves.performance_profile")
        if len(findings.tables.comparisons_on(ALL)):
            yield _figure(ALL, "improvement", "Probability of improvement", "reporting.figures.scores.improvement", ALL)


def _curves_across_envs(findings: Findings) -> Iterator[PlannedFigure]:
    if findings.iqm_curves.bands:
        yield _figure(ALL, "iqm", "IQM over training", "reporting.figures.curves.iqm_curve")
    envs_with_tag = Counter(tag for by_tag in findings.curves.values() for tag in by_tag)
    shared_tags = [tag for tag, count in envs_with_tag.items() if count > 1]
    for tag, name in _file_names(shared_tags).items():
        yield _figure(
            ALL, f"grid-{name}", f"{tag_name(findings, tag)} on each env", "reporting.figures.curves.env_grid", tag
        )


def _sweeps_across_envs(findings: Findings) -> Iterator[PlannedFigure]:
    points = [point for env in scored_envs(findings) if (point := findings.envs[env].sweep)]
    for entry, key in dict.fromkeys((point.entry, key) for point in points for key in point.values):
        yield _sweep_figure(findings, ALL, ENV_SWEEP_DRAWER, entry, key)
    for entry, key in _swept_keys(findings, findings.sets.scored_agents()):
        if len(envs_of_sweep(findings, entry)) > 1:
            yield _sweep_figure(findings, ALL, "reporting.figures.sweep.score_by_key", ALL, entry, key)


def _sweep_figure(findings: Findings, section: str, drawer: str, *arguments: str) -> PlannedFigure:
    """The last two arguments are the entry and its key."""
    *_, entry, key = arguments
    title = f"{findings.label(entry)}, for each value of {key_name(findings, key)}"
    return _figure(section, f"sweep-{folder_name(entry)}-{folder_name(key)}", title, drawer, *arguments)


def envs_of_sweep(findings: Findings, entry: str) -> list[str]:
    """The envs on which some agent of this entry's sweep has a score."""
    agents = [agent for agent, point in findings.sweep_points.items() if point.entry == entry]
    return [env for env in findings.sets.by_env if any(findings.sets.has_scores(env, agent) for agent in agents)]


def _on_env(findings: Findings, env: str) -> Iterator[PlannedFigure]:
    def figure(name: str, title: str, drawer: str, *arguments: str | int) -> PlannedFigure:
        return _figure(env, name, title, drawer, env, *arguments)

    if env in findings.games:
        yield figure("value", "Value and exploitability", "selfplay.reporting.figures.value_over_rounds")
        for seed in findings.games[env].rounds["seed"].unique().tolist():
            yield figure(
                f"cross-play-seed-{seed}", f"Cross-play, seed {seed}", "selfplay.reporting.figures.cross_play", seed
            )
            yield figure(
                f"mixtures-seed-{seed}", f"Mixtures, seed {seed}", "selfplay.reporting.figures.mixture_weights", seed
            )
    yield from _scores_on_env(findings, env)
    for tag, name in _file_names(findings.curves.get(env, {})).items():
        title = findings.with_reduction(tag_name(findings, tag), env, tag)
        yield figure(f"curve-{name}", title, "reporting.figures.curves.learning_curve", tag)
    yield from _comparisons_on_env(findings, env)
    if len(findings.tables.thresholds_on(env)):
        yield figure("threshold", "Time to threshold", "reporting.figures.threshold.time_to_threshold")
    if findings.diagnostics.get(env):
        yield figure("diagnostics", "Diagnostics", "reporting.figures.curves.diagnostics")


def _scores_on_env(findings: Findings, env: str) -> Iterator[PlannedFigure]:
    if env not in scored_envs(findings):
        return
    if findings.metric is not None:
        title = "Each run"
    elif is_final_score(findings, env):
        title = "Final scores"
    else:
        title = f"Scores: {metric_name(findings, env)}"
    yield _figure(env, "scores", title, "reporting.figures.scores.scores", env)


def _comparisons_on_env(findings: Findings, env: str) -> Iterator[PlannedFigure]:
    if len(findings.tables.comparisons_on(env)):
        yield _figure(env, "improvement", "Probability of improvement", "reporting.figures.scores.improvement", env)
    scored_agents = [agent for agent in findings.agents if findings.sets.has_scores(env, agent)]
    for entry, key in _swept_keys(findings, scored_agents):
        yield _sweep_figure(findings, env, "reporting.figures.sweep.score_by_key", env, entry, key)


def _of_other_metrics(findings: Findings) -> Iterator[PlannedFigure]:
    views = {metric: findings.for_metric(metric) for metric in findings.metrics}
    are_many = sum(len(scored_envs(view)) for view in views.values()) > _MOST_ENVS_OF_METRICS
    for metric, name in _file_names(views).items():
        view = views[metric]
        envs = scored_envs(view)
        figures = [*_scores_across_envs(view), *_sweeps_across_envs(view)]
        if are_many and len(envs) > 1:
            figures.append(
                _figure(ALL, "scores", "Each run, on each env", "reporting.figures.scores.scores_on_each_env")
            )
        else:
            for env in envs:
                figures += [*_scores_on_env(view, env), *_comparisons_on_env(view, env)]
        for figure in figures:
            title = f"{figure.title}: {findings.label(metric)}"
            yield replace(figure, stem=f"{figure.stem}-{name}", title=title, metric=metric)


def scored_envs(findings: Findings) -> list[str]:
    """The envs on which some run has a value of the present metric."""
    return [env for env, by_agent in findings.sets.by_env.items() if any(map(len, by_agent.values()))]


def tested_envs(findings: Findings) -> list[str]:
    """The envs on which some run has a score in a test."""
    agents = findings.agents
    return [
        env
        for env, settings in findings.envs.items()
        if any(findings.metrics[test].sets.has_scores(env, agent) for test in settings.tests() for agent in agents)
    ]


def _with_distinct_stems(figures: list[PlannedFigure]) -> Iterator[PlannedFigure]:
    """Joined names can meet, as a sweep of `lr` under the metric `end` meets one of `lr-end`. The first keeps it."""
    taken = set()
    for figure in figures:
        folder, _, name = figure.stem.partition("/")
        stem = figure.stem
        if stem.casefold() in taken or len(name) > _LONGEST_STEM:
            stem = f"{folder}/{name[:_LONGEST_STEM]}+{_short_hash(repr((figure.metric, figure.arguments)))}"
        taken.add(stem.casefold())
        yield replace(figure, stem=stem)


def _swept_keys(findings: Findings, agents: list[str]) -> list[tuple[str, str]]:
    """Each key that these agents sweep, with the entry of `agents` that sweeps it."""
    points = [findings.sweep_points[agent] for agent in agents if agent in findings.sweep_points]
    return list(dict.fromkeys((point.entry, key) for point in points for key in point.values))


def _file_names(tags: Iterable[str]) -> dict[str, str]:
    """A name for each tag or metric, which differs from the others even on a file system that ignores case."""
    names = {tag: folder_name(tag.replace("/", "-")) for tag in tags}
    uses = Counter(name.casefold() for name in names.values())
    for tag, name in names.items():
        if uses[name.casefold()] > 1:
            names[tag] = f"{name}+{_short_hash(tag)}"
    return names


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]

"""Which figures an experiment gets, and where each is saved under `plots/`."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from seedbed.analysis.findings import Findings
from seedbed.analysis.score_sets import ALL
from seedbed.names import folder_name


@dataclass(frozen=True)
class PlannedFigure:
    """A figure to draw."""

    # The env or game that it shows, or `ALL`.
    section: str
    # Its path under `plots/`, without the format's suffix.
    stem: str
    title: str
    # Its function in this package, by name, so that listing figures needs no Matplotlib.
    drawer: str
    # What that function takes after the findings.
    arguments: tuple[str | int, ...] = ()


def catalogue(findings: Findings) -> list[PlannedFigure]:
    """The figures across envs, and then those of each env and game."""
    figures = list(_across_envs(findings))
    for env in findings.envs:
        figures += _on_env(findings, env)
    return figures


def _across_envs(findings: Findings) -> Iterator[PlannedFigure]:
    def figure(name: str, title: str, drawer: str, *arguments: str) -> PlannedFigure:
        return PlannedFigure(ALL, f"{ALL}/{name}", title, drawer, arguments)

    if len(findings.sets.shared_envs) > 1:
        yield figure("aggregates", "Aggregate scores", "score_figures.aggregates")
        yield figure("profiles", "Performance profiles", "curve_figures.performance_profile")
        if len(findings.tables.comparisons_on(ALL)):
            yield figure("improvement", "Probability of improvement", "score_figures.improvement", ALL)
    if findings.iqm_curves.bands:
        yield figure("iqm", "IQM over training", "curve_figures.iqm_curve")
    envs_with_tag = Counter(tag for by_tag in findings.curves.values() for tag in by_tag)
    shared_tags = [tag for tag, count in envs_with_tag.items() if count > 1]
    for tag, name in _file_names(shared_tags).items():
        yield figure(f"grid-{name}", f"{tag} on each env", "curve_figures.env_grid", tag)


def _on_env(findings: Findings, env: str) -> Iterator[PlannedFigure]:
    def figure(name: str, title: str, drawer: str, *arguments: str | int) -> PlannedFigure:
        return PlannedFigure(env, f"{folder_name(env)}/{name}", title, drawer, (env, *arguments))

    if env in findings.games:
        yield figure("value", "Value and exploitability", "game_figures.value_over_rounds")
        for seed in findings.games[env].rounds["seed"].unique().tolist():
            yield figure(f"cross-play-seed-{seed}", f"Cross-play, seed {seed}", "game_figures.cross_play", seed)
            yield figure(f"mixtures-seed-{seed}", f"Mixtures, seed {seed}", "game_figures.mixture_weights", seed)
    scored_agents = [agent for agent in findings.agents if findings.sets.has_scores(env, agent)]
    if scored_agents:
        yield figure("scores", "Final scores", "score_figures.final_scores")
    for tag, name in _file_names(findings.curves.get(env, {})).items():
        yield figure(f"curve-{name}", findings.with_reduction(tag, env, tag), "curve_figures.learning_curve", tag)
    if len(findings.tables.comparisons_on(env)):
        yield figure("improvement", "Probability of improvement", "score_figures.improvement")
    if len(findings.tables.thresholds_on(env)):
        yield figure("threshold", "Time to threshold", "threshold_figure.time_to_threshold")
    for entry, key in _swept_keys(findings, scored_agents):
        name = f"sweep-{folder_name(entry)}-{folder_name(key)}"
        yield figure(name, f"Score by {key}", "sweep_figure.score_by_key", entry, key)
    if findings.diagnostics.get(env):
        yield figure("diagnostics", "Diagnostics", "curve_figures.diagnostics")


def _swept_keys(findings: Findings, agents: list[str]) -> list[tuple[str, str]]:
    """Each key that these agents sweep, with the entry of `agents` that sweeps it."""
    points = [findings.sweep_points[agent] for agent in agents if agent in findings.sweep_points]
    return list(dict.fromkeys((point.entry, key) for point in points for key in point.values))


def _file_names(tags: Iterable[str]) -> dict[str, str]:
    """A name for each tag, which differs from the others even on a file system that ignores case."""
    names = {tag: folder_name(tag.replace("/", "-")) for tag in tags}
    uses = Counter(name.casefold() for name in names.values())
    for tag, name in names.items():
        if uses[name.casefold()] > 1:
            names[tag] = f"{name}+{hashlib.sha256(tag.encode()).hexdigest()[:8]}"
    return names

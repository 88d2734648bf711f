"""Which figures an experiment gets, and where each is saved under `plots/`.

A new figure is a function that draws on a `Canvas`, and one call of `_figure` here.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Concatenate, ParamSpec

from seedbed.config.figure_kinds import FigureKind
from seedbed.names import folder_name
from seedbed.reporting.figures import ablation, curves, env_sweep, scores, sweep, threshold, transfer
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.players import other_tags, player_curves
from seedbed.reporting.figures.printed_labels import key_name
from seedbed.reporting.figures.scores import scored_envs
from seedbed.reporting.text.wording import is_final_score, metric_name, tag_name
from seedbed.selfplay.reporting import figures as games
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.tuning.reporting import figures as tuning
from seedbed.tuning.reporting.trials import best_outcome, key_importances

P = ParamSpec("P")

# When the metrics beside the score have more envs than this between them, each gets one page for all its envs.
_MOST_ENVS_OF_METRICS = 60
# File systems allow 255 bytes, for the suffix too.
_LONGEST_STEM = 220


@dataclass(frozen=True)
class PlannedFigure:
    """A figure to draw."""

    # The env or game that it shows, or `ALL`.
    section: str
    # Its path under `plots/`, without the format's suffix.
    stem: str
    title: str
    # What `paper.figures` calls it.
    kind: FigureKind
    drawer: Callable[..., None]
    # What the drawer takes after the canvas.
    arguments: tuple[object, ...] = field(default=(), hash=False)
    # The metric that takes the score's place in the findings.
    metric: str | None = None


def catalogue(findings: Findings) -> list[PlannedFigure]:
    """The figures across envs, and then those of each env and game. In each, the other metrics follow the score."""
    figures = [*_scores_across_envs(findings), *_curves_across_envs(findings), *_sweeps_across_envs(findings)]
    if transfer.tested_envs(findings):
        figures.append(_figure(FigureKind.TRANSFER, ALL, "transfer", "Train by test", transfer.train_by_test))
    for env in findings.envs:
        figures += [*_of_game(findings, env), *_on_env(findings, env)]
    figures += [*_of_other_metrics(findings), *_of_searches(findings)]
    sections = {section: index for index, section in enumerate([ALL, *findings.envs])}
    return sorted(_with_distinct_stems(figures), key=lambda figure: sections.get(figure.section, len(sections)))


def _figure(
    kind: FigureKind,
    section: str,
    name: str,
    title: str,
    drawer: Callable[Concatenate[Canvas, P], None],
    *arguments: P.args,
    **_none: P.kwargs,
) -> PlannedFigure:
    """A figure that is saved as SECTION/NAME. mypy checks the arguments against the drawer's."""
    return PlannedFigure(section, f"{folder_name(section)}/{name}", title, kind, drawer, arguments)


def _scores_across_envs(findings: Findings) -> Iterator[PlannedFigure]:
    if len(findings.sets.shared_envs) > 1:
        yield _figure(FigureKind.AGGREGATES, ALL, "aggregates", "Aggregate scores", scores.aggregates)
        yield _figure(FigureKind.PROFILES, ALL, "profiles", "Performance profiles", curves.performance_profile)
        yield from _improvement(findings, ALL)
    if len(ablation.ablated_envs(findings)) > 1:
        yield _figure(FigureKind.ABLATION, ALL, "ablation", "Ablations", ablation.differences, ALL)


def _improvement(findings: Findings, env: str) -> Iterator[PlannedFigure]:
    if len(findings.tables.comparisons_on(env)):
        yield _figure(FigureKind.IMPROVEMENT, env, "improvement", "Probability of improvement", scores.improvement, env)


def scores_on_each_env() -> PlannedFigure:
    """The one figure that stands for each env's figure of scores."""
    return _figure(FigureKind.SCORES, ALL, "scores", "Each run, on each env", scores.scores_on_each_env)


def _curves_across_envs(findings: Findings) -> Iterator[PlannedFigure]:
    if findings.iqm_curves.bands:
        yield _figure(FigureKind.IQM, ALL, "iqm", "IQM over training", curves.iqm_curve)
    envs_with_tag = Counter(tag for env in findings.curves for tag in other_tags(findings, env))
    shared_tags = [tag for tag, count in envs_with_tag.items() if count > 1]
    for tag, name in _file_names(shared_tags).items():
        title = f"{tag_name(findings, tag)} on each env"
        yield _figure(FigureKind.CURVES, ALL, f"grid-{name}", title, curves.env_grid, tag)


def _sweeps_across_envs(findings: Findings) -> Iterator[PlannedFigure]:
    points = [point for env in scored_envs(findings) if (point := findings.envs[env].sweep)]
    for entry, key in dict.fromkeys((point.entry, key) for point in points for key in point.values):
        name, title = _name_and_title_of_sweep(findings, entry, key)
        yield _figure(FigureKind.SWEEP, ALL, name, title, env_sweep.score_by_env_key, entry, key)
    for entry, key in _swept_keys(findings, findings.sets.scored_agents()):
        if len(sweep.envs_of_sweep(findings, entry)) > 1:
            yield _sweep_of_agents(findings, ALL, entry, key)


def _sweep_of_agents(findings: Findings, env: str, entry: str, key: str) -> PlannedFigure:
    name, title = _name_and_title_of_sweep(findings, entry, key)
    return _figure(FigureKind.SWEEP, env, name, title, sweep.score_by_key, env, entry, key)


def _name_and_title_of_sweep(findings: Findings, entry: str, key: str) -> tuple[str, str]:
    title = f"{findings.label(entry)}, for each value of {key_name(findings, key)}"
    return f"sweep-{folder_name(entry)}-{folder_name(key)}", title


def _of_game(findings: Findings, game: str) -> Iterator[PlannedFigure]:
    if game not in findings.games:
        return
    yield _figure(FigureKind.VALUE, game, "value", "Value and exploitability", games.value_over_rounds, game)
    for seed in findings.games[game].rounds["seed"].unique().tolist():
        for kind, title, drawer in (
            (FigureKind.CROSS_PLAY, "Cross-play", games.cross_play),
            (FigureKind.MIXTURES, "Mixtures", games.mixture_weights),
        ):
            yield _figure(kind, game, f"{kind}-seed-{seed}", f"{title}, seed {seed}", drawer, game, seed)


def _of_searches(findings: Findings) -> Iterator[PlannedFigure]:
    for search in filter(best_outcome, findings.searches):
        figures = [
            (FigureKind.TUNING_CURVES, "curves", "The trials' curves", tuning.trial_curves),
            (FigureKind.TUNING_KEYS, "keys", "Score by key", tuning.score_by_keys),
        ]
        if len(search.design.space) > 1 and key_importances(search):
            figures.append((FigureKind.TUNING_IMPORTANCE, "importance", "The keys' importance", tuning.importance))
        for kind, ending, title, drawer in figures:
            name = f"tuning-{folder_name(search.agent)}-{ending}"
            yield _figure(kind, search.env, name, title, drawer, search.env, search.agent)


def _on_env(findings: Findings, env: str) -> Iterator[PlannedFigure]:
    yield from _scores_on_env(findings, env)
    for tag, name in _file_names(other_tags(findings, env)).items():
        title = findings.with_reduction(tag_name(findings, tag), env, tag)
        yield _figure(FigureKind.CURVES, env, f"curve-{name}", title, curves.learning_curve, env, tag)
    of_players = {each.name: each for each in player_curves(findings, env)}
    for key, name in _file_names(of_players).items():
        title = f"Each player's {findings.label(key)}"
        yield _figure(FigureKind.PLAYERS, env, f"players-{name}", title, curves.players, env, of_players[key], key)
    yield from _comparisons_on_env(findings, env)
    if len(findings.tables.thresholds_on(env)):
        yield _figure(FigureKind.THRESHOLD, env, "threshold", "Time to threshold", threshold.time_to_threshold, env)
    if findings.diagnostics.get(env):
        yield _figure(FigureKind.DIAGNOSTICS, env, "diagnostics", "Diagnostics", curves.diagnostics, env)


def _scores_on_env(findings: Findings, env: str) -> Iterator[PlannedFigure]:
    if env not in scored_envs(findings):
        return
    if findings.metric is not None:
        title = "Each run"
    elif is_final_score(findings, env):
        title = "Final scores"
    else:
        title = f"Scores: {metric_name(findings, env)}"
    yield _figure(FigureKind.SCORES, env, "scores", title, scores.scores, env)


def _comparisons_on_env(findings: Findings, env: str) -> Iterator[PlannedFigure]:
    yield from _improvement(findings, env)
    if env in ablation.ablated_envs(findings):
        yield _figure(FigureKind.ABLATION, env, "ablation", "Ablations", ablation.differences, env)
    scored_agents = [agent for agent in findings.agents if findings.sets.has_scores(env, agent)]
    for entry, key in _swept_keys(findings, scored_agents):
        yield _sweep_of_agents(findings, env, entry, key)


def _of_other_metrics(findings: Findings) -> Iterator[PlannedFigure]:
    views = {metric: findings.for_metric(metric) for metric in findings.metrics}
    are_many = sum(len(scored_envs(view)) for view in views.values()) > _MOST_ENVS_OF_METRICS
    for metric, name in _file_names(views).items():
        view = views[metric]
        envs = scored_envs(view)
        figures = [*_scores_across_envs(view), *_sweeps_across_envs(view)]
        if are_many and len(envs) > 1:
            figures.append(scores_on_each_env())
        else:
            for env in envs:
                figures += [*_scores_on_env(view, env), *_comparisons_on_env(view, env)]
        for figure in figures:
            title = f"{figure.title}: {findings.label(metric)}"
            yield replace(figure, stem=f"{figure.stem}-{name}", title=title, metric=metric)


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

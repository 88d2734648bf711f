"""Which figures an experiment gets, and where each is saved under `plots/`."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from seedbed.analysis.findings import Findings
from seedbed.analysis.tables import ALL
from seedbed.names import folder_name


@dataclass(frozen=True)
class Entry:
    """`drawer` names a function of a figure module, so that listing figures needs no Matplotlib."""

    section: str
    stem: str
    title: str
    drawer: str
    arguments: tuple[Any, ...] = ()


def _file_names(tags: Iterable[str]) -> dict[str, str]:
    names = {tag: folder_name(tag.replace("/", "-")) for tag in tags}
    folded = [name.casefold() for name in names.values()]
    return {
        tag: name if folded.count(name.casefold()) == 1 else f"{name}+{hashlib.sha256(tag.encode()).hexdigest()[:8]}"
        for tag, name in names.items()
    }


def catalogue(findings: Findings) -> list[Entry]:
    entries = list(_across_envs(findings))
    for env in findings.envs:
        entries += _for_env(findings, env)
    return entries


def _across_envs(findings: Findings) -> Iterator[Entry]:
    if len(findings.sets.shared_envs) > 1:
        yield Entry(ALL, "all/aggregates", "Aggregate scores", "score_figures.aggregates")
        yield Entry(ALL, "all/profiles", "Performance profiles", "curve_figures.performance_profile")
        if ALL in set(findings.tables["comparisons"]["env"]):
            yield Entry(ALL, "all/improvement", "Probability of improvement", "score_figures.improvement", (ALL,))
    if findings.iqm_curves:
        yield Entry(ALL, "all/iqm", "IQM over training", "curve_figures.iqm_curve")
    tags = [tag for by_tag in findings.curves.values() for tag in by_tag]
    for tag, name in _file_names(tag for tag in dict.fromkeys(tags) if tags.count(tag) > 1).items():
        yield Entry(ALL, f"all/grid-{name}", f"{tag} on each env", "curve_figures.env_grid", (tag,))


def _for_env(findings: Findings, env: str) -> Iterator[Entry]:
    def entry(stem: str, title: str, drawer: str, *arguments: Any) -> Entry:
        return Entry(env, f"{folder_name(env)}/{stem}", title, drawer, (env, *arguments))

    scored = [agent for agent, scores in findings.sets.by_env.get(env, {}).items() if len(scores)]
    if game := findings.games.get(env):
        yield entry("value", "Value and exploitability", "game_figures.value_over_rounds")
        for seed in game.rounds["seed"].unique().tolist():
            yield entry(f"cross-play-seed-{seed}", f"Cross-play, seed {seed}", "game_figures.cross_play", seed)
            yield entry(f"mixtures-seed-{seed}", f"Mixtures, seed {seed}", "game_figures.mixture_weights", seed)
    if scored:
        yield entry("scores", "Final scores", "score_figures.final_scores")
    for tag, name in _file_names(findings.curves.get(env, {})).items():
        yield entry(f"curve-{name}", tag, "curve_figures.learning_curve", tag)
    if env in set(findings.tables["comparisons"]["env"]):
        yield entry("improvement", "Probability of improvement", "score_figures.improvement")
    if env in set(findings.tables["thresholds"]["env"]):
        yield entry("threshold", "Time to threshold", "threshold_figure.time_to_threshold")
    swept = [findings.swept[agent] for agent in scored if agent in findings.swept]
    for family, key in dict.fromkeys((each["family"], key) for each in swept for key in each["values"]):
        yield entry(
            f"sweep-{folder_name(family)}-{folder_name(key)}", f"Score by {key}", "score_figures.sweep", family, key
        )
    if findings.diagnostics.get(env):
        yield entry("diagnostics", "Diagnostics", "curve_figures.diagnostics")

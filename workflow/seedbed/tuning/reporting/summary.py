"""What the report's section on tuning says of a search."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from seedbed.reporting.text.formatting import number, with_interval
from seedbed.reporting.text.headline import Headline
from seedbed.reporting.text.wording import join_labels, join_names
from seedbed.stats.findings import Findings
from seedbed.stats.inference.bounds import EnvSample
from seedbed.stats.inference.intervals import estimate
from seedbed.stats.inference.score_sets import ALL
from seedbed.tuning.reporting.trials import (
    FAILURES,
    best_name,
    best_outcome,
    outcomes,
    range_text,
    score_rule,
    search_title,
    value_text,
)
from seedbed.tuning.schedule import rounds_of, seed_count
from seedbed.tuning.state import SearchFindings

_STATUSES = ("finished", "running", "cut", *FAILURES)
_MOST_CAUSES = 8


class SearchSummary(NamedTuple):
    title: str
    progress: str
    # It has no rows while no trial has a score.
    scores: Headline
    settings: Headline
    # Each cause, with the trials that it ended.
    crashes: list[str]


def summarise(findings: Findings, search: SearchFindings) -> SearchSummary:
    return SearchSummary(
        title=search_title(findings, search),
        progress=" ".join(_on_progress(findings, search)),
        scores=_scores(findings, search),
        settings=_settings(search),
        crashes=_crashes(search),
    )


def _on_progress(findings: Findings, search: SearchFindings) -> Iterator[str]:
    design, state = search.design, search.state
    where = f" on each of {join_labels(findings, search.envs)}" if search.env == ALL else ""
    trained = sum(observation.steps for observation in state.observations)
    yield (
        f"The budget is {design.budget} full runs{where}, or {design.budget * sum(search.steps):,} steps, "
        f"of which trials have used {trained:,}."
    )
    counts = Counter(trial.status for trial in outcomes(search))
    if counts:
        by_status = join_names(f"{counts[status]} {status}" for status in _STATUSES if counts[status])
        yield f"Trials: {by_status}."
    rounds = len(rounds_of(design))
    if state.rounds < rounds:
        yield f"The search is unfinished, after {state.rounds} of {rounds} rounds."
    elif state.winner is None:
        yield "Every trial failed, so there is no winner."
    elif state.winner == 0:
        yield "The agent's own settings won."


def _scores(findings: Findings, search: SearchFindings) -> Headline:
    header = ["Settings", "Tuning score (optimistic)", "Final score (fresh seeds)"]
    best = best_outcome(search)
    rows = []
    for trial in sorted(outcomes(search), key=lambda trial: trial != best):
        tuning = trial.status
        if trial.score is not None:
            tuning = f"{number(trial.score)} (n = {len(trial.observations)})"
        if trial.status in ("cut", "running"):
            tuning += ", at the cut"
        if trial == best:
            rows.append([f"{best_name(search)} (trial {trial.number})", tuning, _final_score(findings, search)])
        elif trial.number == 0:
            rows.append(["Own settings (trial 0)", tuning, ""])
    seeds = join_names(map(str, search.seeds[: seed_count(search.design)]))
    caption = (
        f"A trial's tuning score is {score_rule(findings, search)}, averaged over its n seeds. The winner was chosen "
        "by it, so it is optimistic. Quote the final score: the mean over the experiment's own seeds, with its 95% "
        f"interval. Tuning seeds: {seeds}."
    )
    return Headline(header, rows, caption)


def _final_score(findings: Findings, search: SearchFindings) -> str:
    sets, agent = findings.sets, search.agent
    if search.state.winner is None or not all(sets.has_scores(env, agent) for env in search.envs):
        return "none yet"
    if search.env != ALL:
        mean = findings.tables.summary_of(search.env, "mean").set_index("agent").loc[agent]
        return f"{with_interval(mean['value'], mean['low'], mean['high'])} ({sets.count_text(search.env, agent)})"
    # The summary's row across envs may cover other envs than the search did.
    samples = [EnvSample(sets.by_env[env][agent], sets.scales[env]).normalised() for env in search.envs]
    found = estimate(samples, "mean", findings.analysis.interval)
    return f"{with_interval(found.value, found.low, found.high)} (n = {sum(len(each.values) for each in samples)})"


def _settings(search: SearchFindings) -> Headline:
    design = search.design
    header = ["Key", "Space", "Own settings"]
    own_values = search.state.trials[0].values if search.state.trials else design.own_values
    rows = [[key, range_text(design.space[key]), value_text(own_values.get(key))] for key in design.space]
    if best := best_outcome(search):
        header.append(best_name(search))
        for row, key in zip(rows, design.space, strict=True):
            row.append(value_text(best.values[key]))
    return Headline(header, rows, caption="")


def _crashes(search: SearchFindings) -> list[str]:
    trials_by_cause: dict[str, set[int]] = {}
    for observation in search.state.observations:
        if observation.failure == "crashed":
            trials_by_cause.setdefault(observation.cause or "no cause is known", set()).add(
                observation.assignment.trial
            )
    lines = []
    for cause, trials in trials_by_cause.items():
        subject = "Trial" if len(trials) == 1 else "Trials"
        lines.append(f"{subject} {join_names(map(str, sorted(trials)))} crashed: {cause}")
    if len(lines) > _MOST_CAUSES + 1:
        return [*lines[:_MOST_CAUSES], f"There were {len(lines) - _MOST_CAUSES} more causes."]
    return lines

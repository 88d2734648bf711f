"""A search's trials as the report shows them, and the words for its space and its score."""

from importlib import util
from typing import Any, NamedTuple

from seedbed.config.sweeps import swept_text
from seedbed.metrics import RETURN_TAG
from seedbed.reporting.text.wording import join_names
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.tuning.schedule import LAST_EVALUATIONS, leader, status_of, tuning_score
from seedbed.tuning.state import Dimension, Observation, SearchFindings

FAILURES = ("diverged", "crashed")
_SCALES = {"log": "log-uniform", "uniform": "uniform", "int": "whole numbers"}


class TrialOutcome(NamedTuple):
    """What came of a trial, over all its seeds."""

    number: int
    values: dict[str, Any]
    # A failure on any seed, or else the status of its first seed.
    status: str
    # The mean over its seeds. None if it failed on any.
    score: float | None
    # By seed, the first seed first.
    observations: list[Observation]


def outcomes(search: SearchFindings) -> list[TrialOutcome]:
    """The trials that have trained, in order."""
    design, state = search.design, search.state
    by_trial: dict[int, list[Observation]] = {}
    for observation in sorted(state.observations, key=lambda seen: (seen.assignment.trial, seen.assignment.seed_index)):
        by_trial.setdefault(observation.assignment.trial, []).append(observation)
    found = []
    for number, observations in by_trial.items():
        statuses = [status_of(design, state, observation) for observation in observations]
        status = next((status for status in statuses if status in FAILURES), statuses[0])
        score = tuning_score(design, state, number)
        found.append(TrialOutcome(number, state.trials[number].values, status, score, observations))
    return found


def best_outcome(search: SearchFindings) -> TrialOutcome | None:
    """The winner, or the leader of an unfinished search. None while no trial has a score."""
    best = leader(search.design, search.state)
    return next((trial for trial in outcomes(search) if trial.number == best), None)


def best_name(search: SearchFindings) -> str:
    return "Leader so far" if search.state.winner is None else "Winner"


def has_optuna() -> bool:
    """Optuna is an optional extra, and a report can be drawn where it is missing."""
    return util.find_spec("optuna") is not None


def key_importances(search: SearchFindings) -> dict[str, float]:
    """Each key's importance, the largest first. Empty with too few trials, or without Optuna."""
    if not has_optuna():
        return {}
    from seedbed.tuning.export import importances

    return importances(search.design, search.state)


def search_title(findings: Findings, search: SearchFindings) -> str:
    place = "Across envs" if search.env == ALL else findings.label(search.env)
    return f"{place}: tuning of {findings.label(search.agent)}"


def value_text(value: Any) -> str:
    return "not set" if value is None else swept_text(value)


def range_text(dimension: Dimension) -> str:
    """Such as "1e-05 to 0.01, log-uniform" or "one of 64, 128"."""
    if dimension.kind == "choice":
        return f"one of {', '.join(map(value_text, dimension.values))}"
    low, high = dimension.values
    return f"{low:.12g} to {high:.12g}, {_SCALES[dimension.kind]}"


def evaluated_quantity(findings: Findings, search: SearchFindings) -> str:
    """What the curve of a trial shows."""
    tags = dict.fromkeys(findings.envs[env].score.measure.tag or RETURN_TAG for env in search.envs)
    name = join_names("return" if tag == RETURN_TAG else findings.label(tag) for tag in tags)
    return f"mean normalised {name}" if search.env == ALL else name


def score_rule(findings: Findings, search: SearchFindings) -> str:
    """How a trial's score follows from its curve."""
    which = "all its" if search.design.by_area else f"its last {LAST_EVALUATIONS}"
    rule = f"the mean of {which} evaluations of {evaluated_quantity(findings, search)}"
    if search.design.restarts:
        rule = f"the mean {evaluated_quantity(findings, search)} that it logged in {which} tenths of training"
    return f"{rule} (lower is better)" if search.design.lower_is_better else rule

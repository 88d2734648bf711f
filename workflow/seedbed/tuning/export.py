"""A search through Optuna's eyes: a study file for its tools, and the importance of each key."""

import json
import tempfile
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from seedbed.files import copy_file
from seedbed.tuning.schedule import ranking, score_of, status_of, tuning_score
from seedbed.tuning.search import DIGITS, coordinate_of, distribution_of, quiet_optuna, ranked_study
from seedbed.tuning.state import TENTHS, Dimension, Observation, SearchDesign, SearchFindings, SearchState, Trial

# Importances compare the best quarter of the trials with all of them, which says nothing with fewer.
_FEWEST_TRIALS = 12
_BEST_SHARE = 0.25


def write_study(path: Path, findings: SearchFindings) -> None:
    """Writes an SQLite file with one study, named after the agent. Optuna opens it as `sqlite:///PATH`."""
    direction = StudyDirection.MINIMIZE if findings.design.lower_is_better else StudyDirection.MAXIMIZE
    # It is built elsewhere, as SQLite's locks fail on some cluster file systems, and a reader must see it whole.
    with tempfile.TemporaryDirectory() as folder, quiet_optuna():
        draft = Path(folder, "study.db")
        storage = optuna.storages.RDBStorage(f"sqlite:///{draft}")
        try:
            study = optuna.create_study(storage=storage, study_name=findings.agent, direction=direction)
            study.set_user_attr("envs", findings.envs)
            # Optuna's `best_trial` has the best score, which may be that of one lucky seed.
            study.set_user_attr("winner", findings.state.winner)
            study.add_trials(_exported(findings, trial) for trial in findings.state.trials)
        finally:
            storage.remove_session()
            storage.engine.dispose()
        copy_file(draft, path)


def _exported(findings: SearchFindings, trial: Trial) -> FrozenTrial:
    """A trial with its mean score over seeds, and the curve of its first seed."""
    design, state = findings.design, findings.state
    params, distributions = {}, {}
    for key, dimension in design.space.items():
        # Optuna refuses a value outside the space, so such a value of trial 0 is only in the attribute `values`.
        coordinate = coordinate_of(dimension, trial.values[key])
        if coordinate is not None:
            distributions[key] = _readable_distribution(dimension)
            params[key] = distributions[key].to_external_repr(coordinate)

    observations = [seen for seen in state.observations if seen.assignment.trial == trial.number]
    curve = next((seen.curve for seen in observations if seen.assignment.seed_index == 0), [])
    trial_state = _trial_state(design, state, observations)
    score = None
    if trial_state in (TrialState.COMPLETE, TrialState.PRUNED):
        score = tuning_score(design, state, trial.number)
    scores = {str(findings.seeds[seen.assignment.seed_index]): score_of(design, seen) for seen in observations}
    return optuna.create_trial(
        state=trial_state,
        value=score,
        params=params,
        distributions=distributions,
        intermediate_values={sum(findings.steps) * tenth // TENTHS: value for tenth, value in enumerate(curve, 1)},
        user_attrs={"wave": trial.wave, "values": trial.values, "score_by_seed": scores},
    )


def _trial_state(design: SearchDesign, state: SearchState, observations: list[Observation]) -> TrialState:
    statuses = {status_of(design, state, observation) for observation in observations}
    if statuses & {"diverged", "crashed"}:
        return TrialState.FAIL
    if "finished" in statuses:
        return TrialState.COMPLETE
    if "cut" in statuses:
        return TrialState.PRUNED
    return TrialState.RUNNING


def _readable_distribution(dimension: Dimension) -> BaseDistribution:
    """Has the choices themselves in place of their indices, as JSON if Optuna cannot store one of them."""
    if dimension.kind != "choice":
        return distribution_of(dimension)
    choices: list[Any] = dimension.values
    if any(isinstance(choice, list | tuple | dict) for choice in choices):
        choices = [json.dumps(choice, ensure_ascii=False) for choice in choices]
    return CategoricalDistribution(choices)


def importances(design: SearchDesign, state: SearchState) -> dict[str, float]:
    """Each key's share in what sets the best trials apart, by PED-ANOVA, the largest first.

    It is empty if there are too few trials, or if they all did alike.
    """
    if len({(standing.score, standing.area) for standing in ranking(design, state)}) < 2:
        return {}
    with quiet_optuna():
        study = ranked_study(design, state)
        if len(study.trials) < _FEWEST_TRIALS:
            return {}
        shares = get_param_importances(study, evaluator=PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE))
    rounded = {key: round(float(shares[key]), DIGITS) for key in design.space}
    return dict(sorted(rounded.items(), key=lambda item: -item[1]))

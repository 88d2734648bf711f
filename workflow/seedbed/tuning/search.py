"""A search's decisions: which settings to try, which trials go on, and which one wins."""

import math
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from msgspec.structs import replace
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from seedbed.tuning.schedule import SearchPhase, SearchRound, leader, ranking, rounds_of
from seedbed.tuning.state import TENTHS, Dimension, Observation, SearchDesign, SearchState, Trial, TrialAssignment

# Proposals differ in their last bits between processors. Rounding hides that, and gives values that can be quoted.
DIGITS = 4
# Until so many trials are ranked, proposals are random.
_STARTUP_TRIALS = 4

# A setting as Optuna sees it, in the order of the space's keys. A choice is its index, as it may be any data.
Point = tuple[float, ...]


def advance(design: SearchDesign, state: SearchState, observations: list[Observation]) -> SearchState:
    """Takes what came of the state's assignments, and decides the next round. After the last, it names the winner."""
    if [observation.assignment for observation in observations] != state.assignments:
        raise ValueError("A search needs one observation for each of its assignments, in their order.")
    # Only the first call finds no trial.
    if state.trials:
        state = _with_observations(state, observations)
    rounds = rounds_of(design)
    if state.rounds >= len(rounds):
        return replace(state, winner=leader(design, state))

    round_ = rounds[state.rounds]
    if round_.phase is SearchPhase.START:
        new_trials = _propose(design, state, round_)
        state = replace(state, trials=state.trials + new_trials)
        chosen = [trial.number for trial in new_trials]
    else:
        chosen = _going_on(design, state, round_)
    assignments = [TrialAssignment(trial, index, round_.tenths) for trial in chosen for index in round_.seed_indices]
    return replace(state, assignments=assignments)


def _with_observations(state: SearchState, observations: list[Observation]) -> SearchState:
    latest = {(seen.assignment.trial, seen.assignment.seed_index): seen for seen in state.observations + observations}
    return replace(state, observations=[latest[run] for run in sorted(latest)], assignments=[], rounds=state.rounds + 1)


def _going_on(design: SearchDesign, state: SearchState, round_: SearchRound) -> list[int]:
    """The best trials of those that have come as far as this round. A paused trial of an earlier wave may be one."""
    trained: int | None = TENTHS * round_.seed_indices[0]
    if round_.phase is SearchPhase.PROMOTE:
        trained = design.cut
    sound = [standing for standing in ranking(design, state) if standing.score is not None]
    candidates = [standing.trial for standing in sound if standing.tenths == trained]
    return sorted(candidates[: round_.trials])


def _propose(design: SearchDesign, state: SearchState, round_: SearchRound) -> list[Trial]:
    """The new trials of a wave. They are fewer than planned if the space runs out."""
    settings = []
    if not state.trials:
        settings.append({key: design.own_values.get(key) for key in design.space})
    known = settings + [trial.values for trial in state.trials]
    tried = {point_of(design, values) for values in known}
    generator = random.Random(round_.wave)
    with quiet_optuna():
        study = ranked_study(design, state, seed=round_.wave)
        while len(settings) < round_.trials:
            proposal = study.ask(_distributions(design)).params
            point: Point | None = tuple(_rounded(design.space[key], proposal[key]) for key in design.space)
            if point in tried:
                point = _untried_point(design, tried, generator)
            if point is None:
                break
            tried.add(point)
            settings.append(_values_at(design, point))
    return [Trial(number, round_.wave, values) for number, values in enumerate(settings, start=len(state.trials))]


def ranked_study(design: SearchDesign, state: SearchState, seed: int = 0) -> optuna.Study:
    """A fresh study of the observed trials, in order. Its values are ranks, which also place cuts and failures."""
    # The constant liar keeps the proposals of one wave apart.
    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=_STARTUP_TRIALS, multivariate=True, constant_liar=True
    )
    study = optuna.create_study(sampler=sampler, direction="minimize")
    ranks = {standing.trial: rank for rank, standing in enumerate(ranking(design, state))}
    distributions = _distributions(design)
    for trial in state.trials:
        point = point_of(design, trial.values)
        if point is not None and trial.number in ranks:
            params = dict(zip(design.space, point, strict=True))
            study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=ranks[trial.number]))
    return study


def _distributions(design: SearchDesign) -> dict[str, BaseDistribution]:
    return {key: distribution_of(dimension) for key, dimension in design.space.items()}


def distribution_of(dimension: Dimension) -> BaseDistribution:
    if dimension.kind == "choice":
        return CategoricalDistribution(range(len(dimension.values)))
    low, high = dimension.values
    if dimension.kind == "int":
        return IntDistribution(low, high)
    return FloatDistribution(low, high, log=dimension.kind == "log")


def coordinate_of(dimension: Dimension, value: Any) -> float | None:
    """A value as Optuna sees it, or None if it lies outside the dimension, as trial 0's may."""
    if dimension.kind == "choice":
        if value not in dimension.values:
            return None
        return dimension.values.index(value)
    low, high = dimension.values
    if type(value) not in (int, float) or not low <= value <= high:
        return None
    if dimension.kind != "int":
        return float(value)
    if value % 1:
        return None
    return int(value)


def point_of(design: SearchDesign, values: dict[str, Any]) -> Point | None:
    """A setting as Optuna sees it, or None if it lies outside the space."""
    coordinates = []
    for key, dimension in design.space.items():
        coordinate = coordinate_of(dimension, values[key])
        if coordinate is None:
            return None
        coordinates.append(coordinate)
    return tuple(coordinates)


def _values_at(design: SearchDesign, point: Point) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for (key, dimension), coordinate in zip(design.space.items(), point, strict=True):
        if dimension.kind == "choice":
            values[key] = dimension.values[int(coordinate)]
        else:
            values[key] = coordinate
    return values


def _rounded(dimension: Dimension, coordinate: float) -> float:
    if dimension.kind in ("choice", "int"):
        return coordinate
    low, high = dimension.values
    # A narrow range, such as 0.999 to 0.9999, gets the further digits that tell its values apart.
    digits = max(DIGITS, 2 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))))
    return float(min(max(float(f"{coordinate:.{digits}g}"), low), high))


def _untried_point(design: SearchDesign, tried: set[Point | None], generator: random.Random) -> Point | None:
    """A random setting that no trial has, or None if the space has run out."""
    # So many draws miss the last untried setting of a discrete space with a chance of e^-20.
    for _ in range(20 * (len(tried) + 1)):
        point = tuple(_rounded(dimension, _draw(dimension, generator)) for dimension in design.space.values())
        if point not in tried:
            return point
    return None


def _draw(dimension: Dimension, generator: random.Random) -> float:
    if dimension.kind == "choice":
        return generator.randrange(len(dimension.values))
    low, high = dimension.values
    if dimension.kind == "int":
        return generator.randint(low, high)
    if dimension.kind == "log":
        return math.exp(generator.uniform(math.log(low), math.log(high)))
    return generator.uniform(low, high)


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Holds back Optuna's log, which speaks of studies that the user never sees."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)

"""How a search spends its budget, and how its trials rank. Planning reads this, so it stays light."""

import math
from enum import Enum
from statistics import fmean

from seedbed.records import Record
from seedbed.tuning.state import TENTHS, Observation, SearchDesign, SearchState

WAVES = 4
# One trial in so many goes on after the cut.
ONE_IN = 3
# With a smaller budget, more trials are worth as much as more seeds.
RACE_FROM = 24
LAST_EVALUATIONS = 3


class SearchPhase(Enum):
    # New trials train up to the cut, or to the end if there is none.
    START = "start"
    # The best paused trials train to the end.
    PROMOTE = "promote"
    # The best finished trials train on more seeds.
    RACE = "race"


class SearchRound(Record, frozen=True):
    """At most `trials` trials train up to `tenths`, each on all of `seed_indices`."""

    phase: SearchPhase
    trials: int
    tenths: int = TENTHS
    wave: int = 0
    seed_indices: tuple[int, ...] = (0,)


class TrialStanding(Record, frozen=True):
    """What is known of a trial, over all its seeds."""

    trial: int
    # Summed over its seeds.
    tenths: int
    # Means over its seeds. None if it failed on any.
    score: float | None
    area: float | None


def rounds_of(design: SearchDesign) -> list[SearchRound]:
    """The rounds of a search, which follow from its budget and its cut alone."""
    if design.budget < RACE_FROM:
        return _waves(design.budget, design)
    race_runs = design.budget // 4
    return _waves(design.budget - race_runs, design) + _race(race_runs)


def slots_per_round(design: SearchDesign) -> list[int]:
    """The most assignments that each round can have."""
    return [round_.trials * len(round_.seed_indices) for round_ in rounds_of(design)]


def seed_count(design: SearchDesign) -> int:
    """How many seeds the search needs."""
    return 1 + max(max(round_.seed_indices) for round_ in rounds_of(design))


def _waves(runs: int, design: SearchDesign) -> list[SearchRound]:
    cut = design.cut
    if cut is None:
        return [SearchRound(SearchPhase.START, trials, wave=wave) for wave, trials in enumerate(_share_out(runs))]
    # The most trials that fit, when a third of them finish.
    trials = runs * TENTHS // cut
    to_finish = TENTHS if design.restarts else TENTHS - cut
    while trials * cut + math.ceil(trials / ONE_IN) * to_finish > runs * TENTHS:
        trials -= 1
    rounds = []
    for wave, finishers in enumerate(_share_out(math.ceil(trials / ONE_IN))):
        starters = min(trials, ONE_IN * finishers)
        trials -= starters
        rounds.append(SearchRound(SearchPhase.START, starters, tenths=cut, wave=wave))
        rounds.append(SearchRound(SearchPhase.PROMOTE, finishers, wave=wave))
    return rounds


def _share_out(count: int) -> list[int]:
    """Splits a count evenly over the waves, the larger shares first. No wave is empty."""
    return [len(range(wave, count, WAVES)) for wave in range(min(count, WAVES))]


def _race(runs: int) -> list[SearchRound]:
    """About half of the runs give many trials a second seed. The others give the best of those several more."""
    finalists = max(2, math.isqrt(runs // 2))
    more_seeds = runs // 2 // finalists
    return [
        SearchRound(SearchPhase.RACE, runs - finalists * more_seeds, seed_indices=(1,)),
        SearchRound(SearchPhase.RACE, finalists, seed_indices=tuple(range(2, 2 + more_seeds))),
    ]


def score_of(design: SearchDesign, observation: Observation) -> float | None:
    """The score of one run as far as it has trained, or None if it failed."""
    curve = observation.curve
    if observation.failure or not curve or not all(math.isfinite(value) for value in curve):
        return None
    if design.by_area:
        return fmean(curve)
    return fmean(curve[-LAST_EVALUATIONS:])


def status_of(design: SearchDesign, state: SearchState, observation: Observation) -> str:
    """`finished`, `cut`, `diverged` or `crashed`; or `running`, for a paused trial that may yet go on."""
    if observation.failure:
        return observation.failure
    if not observation.curve:
        return "crashed"
    if score_of(design, observation) is None:
        return "diverged"
    if observation.assignment.tenths == TENTHS:
        return "finished"
    if any(assignment.trial == observation.assignment.trial for assignment in state.assignments):
        return "running"
    # The assignments of round `state.rounds` are decided, and those after it are not.
    if any(round_.phase is SearchPhase.PROMOTE for round_ in rounds_of(design)[state.rounds + 1 :]):
        return "running"
    return "cut"


def ranking(design: SearchDesign, state: SearchState) -> list[TrialStanding]:
    """The observed trials, the best first.

    A trial that went further is ahead of those it left behind, since scores after unlike training do not compare.
    Then the score decides, then the area, then the lower number. Failed trials come last.
    """
    by_trial: dict[int, list[Observation]] = {}
    for observation in state.observations:
        by_trial.setdefault(observation.assignment.trial, []).append(observation)
    sign = 1 if design.lower_is_better else -1

    def place(standing: TrialStanding) -> tuple[float, ...]:
        if standing.score is None or standing.area is None:
            return (math.inf, standing.trial)
        return (-standing.tenths, sign * standing.score, sign * standing.area, standing.trial)

    return sorted((_standing(design, trial, observations) for trial, observations in by_trial.items()), key=place)


def _standing(design: SearchDesign, trial: int, observations: list[Observation]) -> TrialStanding:
    tenths = sum(observation.assignment.tenths for observation in observations)
    scores = []
    for observation in observations:
        score = score_of(design, observation)
        if score is None:
            return TrialStanding(trial, tenths, score=None, area=None)
        scores.append(score)
    return TrialStanding(trial, tenths, fmean(scores), fmean(fmean(observation.curve) for observation in observations))


def leader(design: SearchDesign, state: SearchState) -> int | None:
    """The best trial so far, which is the winner once the search is over. None while no trial has a score."""
    if state.winner is not None:
        return state.winner
    standings = ranking(design, state)
    if not standings or standings[0].score is None:
        return None
    return standings[0].trial


def tuning_score(design: SearchDesign, state: SearchState, trial: int) -> float | None:
    """A trial's mean score over its seeds, or None if it failed on any or has not run."""
    observations = [observation for observation in state.observations if observation.assignment.trial == trial]
    if not observations:
        return None
    return _standing(design, trial, observations).score

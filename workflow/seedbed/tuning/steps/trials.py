"""Makes a decision of a search: reads the round that has ended, and asks for the next."""

from pathlib import Path
from typing import Any

import numpy as np

from seedbed.config.schema.envs import Env
from seedbed.config.trials import with_values
from seedbed.config.validation import ConfigError
from seedbed.errors import UserError, suggest
from seedbed.info_keys import is_tag_of_a_flag
from seedbed.logs.foreign import ForeignLogs
from seedbed.logs.points import Points
from seedbed.logs.segments import read_segments
from seedbed.metrics import RETURN_TAG
from seedbed.plan.decisions import FilledSlot, Round
from seedbed.plan.templates import SearchChoice
from seedbed.records import as_plain, from_plain
from seedbed.stats.runs.measuring import return_tag
from seedbed.stats.runs.reductions import with_zeros
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.series import Scalars, Series
from seedbed.status import Status
from seedbed.store.checkpoints import prune_checkpoints
from seedbed.store.reading import read_points
from seedbed.store.state import LogsSoFar
from seedbed.tuning.plan.rounds import Search, SearchedEnv
from seedbed.tuning.search import advance
from seedbed.tuning.state import TENTHS, Observation, SearchState, TrialAssignment


def next_choice(search: Search, folder: Path, earlier: list[Round]) -> Any:
    """Advances a search by one round.

    :param folder: the experiment's results folder.
    :param earlier: the rounds that have ended.
    :return: a `SearchChoice` as plain data, with the next trials or the winner.
    """
    state, observations = SearchState(), []
    if earlier:
        last = from_plain(earlier[-1].choice, SearchChoice)
        state = last.state
        observations = [_observe(search, earlier[-1], last, position) for position in range(len(state.assignments))]
    if len(earlier) == 1 and all(each.failure == "crashed" for each in observations):
        for filled in earlier[-1].filled.values():
            filled.forget_crash()
        raise UserError(f"{search.title}: every trial of the first wave crashed. The first: {observations[0].cause}")
    state = advance(search.design, state, observations)

    specs: list[list[dict[str, Any]] | str] = []
    for assignment in state.assignments:
        try:
            specs.append([spec.to_dict() for _, spec in _resolved(search, state, assignment.trial)])
        except ConfigError as error:
            specs.append(str(error))
    if len(earlier) < search.last_round:
        return as_plain(SearchChoice(state, specs, [], []))
    if state.winner is None:
        raise UserError(f"{search.title}: every trial diverged or crashed. Narrow the space.")
    winner = _resolved(search, state, state.winner)
    settings = [each.model_dump() for each, _ in winner]
    return as_plain(SearchChoice(state, specs, [spec.to_dict() for _, spec in winner], settings))


def _resolved(search: Search, state: SearchState, trial: int) -> list[Any]:
    values = state.values_of(trial, len(search.envs))
    return [
        with_values(each.settings, Env.model_validate(each.env), values, each.template.place) for each in search.envs
    ]


def _observe(search: Search, ended: Round, choice: SearchChoice, position: int) -> Observation:
    """It reads no further than the assignment asks, although the store may have more of the run."""
    assignment, specs = choice.state.assignments[position], choice.specs[position]
    if isinstance(specs, str):
        return Observation(assignment, [], 0, "crashed", specs)
    by_env = [
        _observe_run(each, ended.filled[search.slot_name(ended.number, position, index)], assignment)
        for index, each in enumerate(search.envs)
    ]
    if len(by_env) == 1:
        return by_env[0]
    length = min(len(each.curve) for each in by_env)
    curves = [env.scale.normalise(np.array(each.curve[:length])) for env, each in zip(search.envs, by_env, strict=True)]
    first_failed = next((each for each in by_env if each.failure), by_env[0])
    steps = sum(each.steps for each in by_env)
    return Observation(assignment, np.mean(curves, axis=0).tolist(), steps, first_failed.failure, first_failed.cause)


def _observe_run(env: SearchedEnv, filled: FilledSlot, assignment: TrialAssignment) -> Observation:
    run, tenth = filled.run, env.steps_in_a_tenth
    if not filled.has_reached_its_end():
        if cause := filled.crash():
            return Observation(assignment, [], 0, "crashed", cause)
        run.require_result()
    result = run.result()
    if result is None:
        points, _, _ = read_segments(run.segments, run.logs_so_far())
        prune_checkpoints(run.checkpoints, keep=1)  # Most trials stay paused for good.
    else:
        points = read_points(run)
    ends = [number * tenth for number in range(1, assignment.tenths + 1)]
    is_whole = assignment.tenths == TENTHS
    foreign = result.foreign_logs if result else (run.read(LogsSoFar) or LogsSoFar()).foreign
    if foreign:
        # How far past the cut it came depends on timing.
        passed_the_cut = not is_whole and (result is None or result.steps > ends[-1])
        own = points if is_whole else points.take(points.step <= ends[-1])
        tag, steps, values = _foreign_curve(own, foreign, env.tag, filled)
    else:
        tag, series = env.tag, Scalars.of(points).series
        flags = [key for key, reduction in (result.reductions if result else {}).items() if reduction.is_flag]
        if is_tag_of_a_flag(tag) or tag in [f"{section}/{key}" for section in ("eval", "episode") for key in flags]:
            series = with_zeros(series, [tag])
        steps, values = _steps_and_values(series, tag, filled)
        passed_the_cut = not is_whole and len(steps) > 0 and steps[-1] >= ends[-1]
    curve = []
    for end in ends:
        is_last = is_whole and end == ends[-1]
        if tag.startswith("eval/") and not foreign:
            later = np.flatnonzero(steps >= end)
            chosen = values[-1:] if is_last or not len(later) else values[later[:1]]
        else:
            so_far = steps <= (np.inf if is_last else end)
            chosen = values[so_far & (steps > end - tenth)]
            if not len(chosen):
                chosen = values[so_far][-1:]
        curve.append(float(chosen.mean()) if len(chosen) else np.nan)

    if result and result.status == Status.DIVERGED and not passed_the_cut:
        reached = [value for end, value in zip(ends, curve, strict=True) if end <= result.steps and np.isfinite(value)]
        return Observation(assignment, reached, result.steps, "diverged")
    if not np.isfinite(curve[-1]):
        return Observation(assignment, [], ends[-1], "crashed", f"It has no finite {tag} by step {ends[-1]}.")
    # A tag of training may begin late.
    first = next(value for value in curve if np.isfinite(value))
    curve = [value if np.isfinite(value) else first for value in curve]
    return Observation(assignment, curve, result.steps if result and is_whole else ends[-1])


def _foreign_curve(
    points: Points, foreign: ForeignLogs, asked: str, filled: FilledSlot
) -> tuple[str, np.ndarray, np.ndarray]:
    """The tag, the steps and the values of the curve by which another tool's run is scored."""
    data = RunData("", "", 0, Status.FINISHED, Scalars.of(points)).with_foreign(foreign)
    tag = (foreign.score and foreign.score.tag) or asked
    if tag == RETURN_TAG:
        tag = return_tag(data, as_curve=True) or "return"
    if not data.has_curve(tag):
        return tag, np.zeros(0, np.int64), np.zeros(0)
    if counter := data.counter_of(tag):
        raise UserError(
            f"{filled.options.label}: tuning compares trials at equal steps, but {tag} counts {counter.lower()}s. "
            "Add `steps_per` to the agent's `logs`."
        )
    return tag, *data.series(tag).whole()


def _steps_and_values(series: dict[str, Series], tag: str, filled: FilledSlot) -> tuple[np.ndarray, np.ndarray]:
    if tag in series:
        return series[tag].whole()
    if tag.startswith("eval/"):
        tags = [name for name in series if name.startswith("eval/")]
        raise UserError(
            f"{filled.options.label}: tuning needs the score, but it never logged {tag}. {suggest(tag, tags)}"
        )
    return np.zeros(0, np.int64), np.zeros(0)

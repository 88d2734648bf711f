"""Chooses the column that says how far training had come.

Columns rank by name, in the order of `_Tier`. One is passed over unless it holds whole numbers that rise within each
run, apart from resumes: `steps` may be each episode's length. A column that more rows have goes before one that fewer
have. Where two may both be env steps, as `step` and a much larger `total_steps`, the user must choose.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from seedbed.errors import UserError, suggest, truncated_list
from seedbed.importers.options import ReadOptions
from seedbed.importers.tabular.table import Table
from seedbed.importers.tabular.text_files import WrongKindError
from seedbed.logs import column_names as names
from seedbed.logs.column_names import column_key
from seedbed.logs.libraries import ENV_STEPS
from seedbed.logs.points import StepColumn

# A step goes back at a resume or a restart. The length of an episode falls about every other time.
_MOST_FALLS = 0.2
_ENOUGH_CHANGES = 10
# Above this, a fraction of a step does not matter.
_MANY_STEPS = 1000
# W&B's `history()` gives so many rows of a longer run, or a few less.
_ROWS_IN_A_SAMPLE = 400
# A few numbered episodes among env steps do not make the column a count of rows.
_MOST_MEAN_RISE = 10
_FIX = "Name the right one with `step_column:` in the import, or --step-column."

_ENV_STEP_KEYS = [column_key(name) for name in ENV_STEPS]
_STEP_KEYS = [column_key(name) for name in names.STEPS]
_COUNTER_BY_KEY = {column_key(name): axis for name, axis in names.COUNTERS.items()}


class _Tier(IntEnum):
    """How surely a column holds env steps, the surest first."""

    ENV_STEPS = auto()
    STEPS = auto()
    # Such as counters/total_frames.
    PREFIXED = auto()
    # A step that rises by one with each row.
    EACH_ROW = auto()
    TRACKER = auto()
    COUNTER = auto()
    LOG_CALLS = auto()


class _StepRank(NamedTuple):
    tier: _Tier
    place_in_list: int


@dataclass(frozen=True)
class _StepCandidate:
    name: str
    rank: _StepRank
    # NaN where a row has none.
    values: np.ndarray
    filled: int
    # From each row to the next of its run.
    rises: int
    falls: int
    problem: str | None

    @property
    def counter(self) -> str | None:
        if self.rank.tier == _Tier.LOG_CALLS:
            return names.LOG_CALL
        return _COUNTER_BY_KEY[_last_key(self.name)] if self.rank.tier == _Tier.COUNTER else None


class Steps(NamedTuple):
    """The step of each row, which is NaN where it has none."""

    column: StepColumn
    values: np.ndarray
    # Whether the column's factor is yet to be applied. Only fractions get it at once, since steps are whole.
    are_raw: bool
    is_newest_first: bool
    warnings: list[str]


def is_step_name(name: str) -> bool:
    return _rank_by_name(name) is not None


def choose_steps(table: Table, runs: list[np.ndarray], options: ReadOptions) -> Steps:
    """The steps of a table. Within each list of rows in `runs`, they have to rise."""
    ranks = _ranks(table, options.step_column)
    candidates = [_candidate(table, name, rank, runs, options) for name, rank in ranks.items()]
    changing = [each for each in candidates if each.rises or each.falls]
    is_newest_first = any(each.falls and not each.rises for each in changing) and not any(
        each.rises and not each.falls for each in changing
    )
    if is_newest_first:
        candidates = [
            _candidate(table, name, rank, [rows[::-1] for rows in runs], options) for name, rank in ranks.items()
        ]
    candidates.sort(key=lambda each: each.rank)
    chosen = _best(table, candidates, runs)

    factor = options.steps_per or (1e6 if _is_in_millions(chosen.name, chosen.values) else 1)
    counter = chosen.counter
    if chosen.rank.tier == _Tier.TRACKER and not options.step_column and _may_hide_calls(table):
        counter = names.TRACKER_AXIS
    passed_over = tuple(each.name for each in candidates if each is not chosen and each.filled)
    warnings = [
        f"{table.path}: the column {each.name} {each.problem}, so it is not the step."
        for each in candidates
        if each.problem and each.filled and each.rank < chosen.rank
    ]
    names_env_steps = column_key(chosen.name) in _ENV_STEP_KEYS or _last_key(chosen.name).endswith(("frame", "frames"))
    column = StepColumn(
        chosen.name,
        counter,
        factor,
        passed_over,
        names_env_steps,
        is_given=bool(options.step_column),
        is_converted=bool(options.steps_per),
    )
    if factor == options.steps_per and (np.nan_to_num(chosen.values) % 1 == 0).all():
        return Steps(column, chosen.values, True, is_newest_first, warnings)
    return Steps(column, np.round(chosen.values * factor), factor == 1, is_newest_first, warnings)


def _last_key(name: str) -> str:
    return column_key(name.rpartition("/")[2])


def _rank_by_name(name: str) -> _StepRank | None:
    key, last = column_key(name), _last_key(name)
    if key in _ENV_STEP_KEYS:
        return _StepRank(_Tier.ENV_STEPS, _ENV_STEP_KEYS.index(key))
    if key in _STEP_KEYS:
        return _StepRank(_Tier.STEPS, _STEP_KEYS.index(key))
    if key == names.TRACKER_STEP:
        return _StepRank(_Tier.TRACKER, 0)
    if " - " in name:  # One run's column in a W&B panel.
        return None
    if last in _ENV_STEP_KEYS + _STEP_KEYS:
        return _StepRank(_Tier.PREFIXED, (_ENV_STEP_KEYS + _STEP_KEYS).index(last))
    if last in _COUNTER_BY_KEY:
        return _StepRank(_Tier.COUNTER, list(_COUNTER_BY_KEY).index(last))
    return None


def _is_panel(table: Table) -> bool:
    return any(name.endswith("__MIN") for name in table.columns)


def _is_like_ours(table: Table) -> bool:
    """In such a table, the step is beyond doubt. A fixed policy logs all its episodes at step 0."""
    return "tag" in table.columns or list(table.columns)[:2] == ["step", "wall_time"]


def _may_hide_calls(table: Table) -> bool:
    """Whether it is a panel or a long history from W&B. Those lack rows, so log calls need not rise by one."""
    is_history = "_runtime" in table.columns or "_timestamp" in table.columns
    return _is_panel(table) or (is_history and len(table) >= _ROWS_IN_A_SAMPLE)


def _ranks(table: Table, given: str | None) -> dict[str, _StepRank]:
    columns = list(table.columns)
    if given:
        found = given if given in columns else table.find([given])
        if found is None:
            raise WrongKindError(f"{table.path}: has no column {given}, the `step_column`. {suggest(given, columns)}")
        columns = [found]
    ranks = {}
    for name in columns:
        rank = _StepRank(_Tier.TRACKER, 0) if name == "Step" and _is_panel(table) else _rank_by_name(name)
        if rank is not None or given:
            ranks[name] = rank or _StepRank(_Tier.ENV_STEPS, 0)
    return ranks


def _changes(values: np.ndarray, runs: list[np.ndarray]) -> np.ndarray:
    """The difference from each row that has a value to the next such row of its run."""
    by_run = (values[rows] for rows in runs)
    return np.concatenate([np.zeros(0), *(np.diff(own[~np.isnan(own)]) for own in by_run)])


def _is_in_millions(name: str, values: np.ndarray) -> bool:
    return column_key(name) in map(column_key, names.STEPS_IN_MILLIONS) and np.nanmax(values, initial=0) < _MANY_STEPS


def _candidate(
    table: Table, name: str, rank: _StepRank, runs: list[np.ndarray], options: ReadOptions
) -> _StepCandidate:
    values = table.dense_numbers(name)
    values[~(np.abs(values) < 2**53)] = np.nan
    filled = values[~np.isnan(values)]
    changes = _changes(values, runs)
    rises, falls = int((changes > 0).sum()), int((changes < 0).sum())
    counts_rows = 2 * np.count_nonzero(changes == 1) > rises and changes[changes > 0].mean() < _MOST_MEAN_RISE
    if counts_rows or (rank.tier == _Tier.TRACKER and filled.max(initial=0) == 0):
        lower = {_Tier.STEPS: _Tier.EACH_ROW, _Tier.PREFIXED: _Tier.EACH_ROW, _Tier.TRACKER: _Tier.LOG_CALLS}
        rank = rank._replace(tier=lower.get(rank.tier, rank.tier))

    problem = None
    has_fractions = (filled % 1 != 0).any() and filled.max() < _MANY_STEPS
    if len(table) and (table.numbers(name).is_text or not len(filled)):
        problem = "holds no numbers"
    elif filled.min(initial=0) < -1:  # An evaluation before training may be logged at -1.
        problem = "has negative values"
    elif has_fractions and not options.steps_per and not _is_in_millions(name, values):
        problem = "has values that are not whole numbers, and needs `steps_per`"
    elif falls > _MOST_FALLS * (rises + falls):
        problem = f"falls {falls:,} times and rises {rises:,} times"
    elif len(changes) > 1 and not rises and not (name == "step" and _is_like_ours(table)):
        problem = "never rises"
    return _StepCandidate(name, rank, values, len(filled), rises, falls, problem)


def _best(table: Table, candidates: list[_StepCandidate], runs: list[np.ndarray]) -> _StepCandidate:
    """Of candidates in the order of their ranks."""
    valid = [each for each in candidates if each.problem is None]
    if not valid:
        # In a short table, one restart makes a large share of falls.
        valid = [each for each in candidates if _may_have_restarted(each)]
    if not valid:
        raise _no_steps(table, candidates, runs)
    valid = [each for each in valid if each.counter is None and each.rank.tier != _Tier.TRACKER] or valid
    # A column that only some kinds of rows have would lose the others.
    most_filled = max(each.filled for each in valid)
    first, *others = [each for each in valid if each.filled == most_filled]
    if rivals := [each for each in others if _is_rival(each, first)]:
        listed = truncated_list(each.name for each in (first, *rivals))
        raise UserError(f"{table.path}: it is unclear which column holds the env steps: {listed}. {_FIX}")
    return first


def _is_rival(other: _StepCandidate, first: _StepCandidate) -> bool:
    """Whether a column of a later rank may as well hold the env steps."""
    if first.rank.tier == _Tier.PREFIXED and other.rank == first.rank:
        return not np.array_equal(other.values, first.values, equal_nan=True)
    if first.rank.tier == other.rank.tier == _Tier.STEPS:
        # Updates and repeated actions are fewer than env steps, but an emulator's frames are more.
        return (
            other.rises > 0 and other.falls <= first.falls and np.nanmax(other.values) > 1.5 * np.nanmax(first.values)
        )
    return False


def _may_have_restarted(candidate: _StepCandidate) -> bool:
    is_short = candidate.rises + candidate.falls < _ENOUGH_CHANGES
    return is_short and (candidate.problem or "").startswith("falls")


def _no_steps(table: Table, candidates: list[_StepCandidate], runs: list[np.ndarray]) -> UserError:
    rising = []
    for name in filter(None, table.columns):
        changes = _changes(table.dense_numbers(name), runs)
        if (changes > 0).any() and not (changes < 0).any():
            rising.append(name)
    sentences = [f"{table.path}: found no step column."]
    sentences += [f"The column {each.name} {each.problem}." for each in candidates[:6]]
    if any(each.falls for each in candidates):
        sentences.append("Steps have to rise within a run: sort the rows, or name the columns of runs with `split:`.")
    if rising:
        sentences.append(f"These columns rise: {truncated_list(rising, 12)}.")
    else:
        sentences.append(f"Its columns are: {truncated_list(filter(None, table.columns), 12)}.")
    message = " ".join([*sentences, _FIX])
    return UserError(message) if any(each.rises or each.falls for each in candidates) else WrongKindError(message)

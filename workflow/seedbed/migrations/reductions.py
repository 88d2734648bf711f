"""Works out how the trainer's revisions 1 and 2, which kept no record of it, reduced the keys of `info`."""

import csv
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from seedbed.info_keys import IS_SUCCESS, Reduction, Reductions, given_rule, reduction_of
from seedbed.logs.segments import episode_blocks
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.checkpoints import SavedCheckpoint
from seedbed.store.run import StoredRun

if TYPE_CHECKING:
    from seedbed.runners.sb3.checkpoint.checkpointer import Checkpointer
    from seedbed.runners.sb3.checkpoint.env_state import EnvState
    from seedbed.runners.sb3.checkpoint.separate_envs import SeparateCheckpoints

FIRST_REVISION_WITH_A_RECORD = 3


def stored_reductions(run: StoredRun, logs: dict[str, int]) -> Reductions:
    """:param logs: the `logs` of the run's result, or of its checkpoint."""
    rows = (row for tables in episode_blocks(run.segments, logs) for table in tables.values() for row in table)
    return _reductions(run.spec().info, rows)


def published_reductions(folder: Path, rules: Mapping[str, str]) -> Reductions:
    """Of a run's folder in the results. `rules` is its spec's `info`."""
    return _reductions(rules, _published_rows(folder))


def may_reduce_otherwise(rules: Mapping[str, str], means: Mapping[str, float], episodes: int) -> bool:
    """Whether a stored evaluation may have other means of `info` when it is played again."""
    for column, mean in means.items():
        key = column.removeprefix("info/")
        if key == column:
            continue
        now = reduction_of(rules, key)
        # No record tells a flag from a number, but a flag's sum over all episodes is a count of their steps.
        may_be_count = 0 < mean <= means["length"] * episodes
        may_be_flag = may_be_count and any(_is_whole(mean * count) for count in range(1, episodes + 1))
        if now.is_flag or may_be_flag or now.rule != _earlier_rule(rules, key):
            return True
    return False


def keep_reductions(checkpointer: "Checkpointer", saved: SavedCheckpoint) -> None:
    """Has a run that has just been restored go on measuring as it did, so that each of its curves is of one thing."""
    progress, spec = checkpointer.progress, Sb3Spec.of(checkpointer.run.spec())
    # A checkpoint that has the field was written after this.
    if progress.revision >= FIRST_REVISION_WITH_A_RECORD or progress.evaluation_copies is not None:
        return
    progress.evaluation_copies = spec.eval_n_envs
    progress.reductions = stored_reductions(checkpointer.run, saved.logs)
    envs = cast("SeparateCheckpoints", checkpointer.state.envs)  # Those revisions knew no other kind.
    for index in range(spec.n_envs):
        for key in envs.call(index, _keys_in_this_episode):
            progress.reductions.setdefault(key, _earlier_reduction(spec.info, key, is_where_given=False))
    rules = {key: reduction.rule for key, reduction in progress.reductions.items()}
    for index in range(spec.n_envs):
        envs.call(index, _keep_rules, rules)


def _keys_in_this_episode(state: "EnvState") -> list[str]:
    assert state.monitor
    return [str(key) for key in state.monitor._totals]


def _keep_rules(state: "EnvState", rules: dict[str, str]) -> None:
    monitor = state.monitor
    assert monitor
    monitor.rules = monitor.rules | rules
    # It also had a rule for each key that was no number yet.
    monitor._rule_by_key = {
        key: rule for key, rule in monitor._rule_by_key.items() if rule == "ignore" or str(key) in rules
    }


def _reductions(rules: Mapping[str, str], rows: Iterable[Mapping[str, Any]]) -> Reductions:
    episodes = 0
    counts: Counter[str] = Counter()
    beyond_0_and_1 = set()
    for row in rows:
        episodes += 1
        for column, value in row.items():
            if column.startswith("info/") and value != "":
                key = column.removeprefix("info/")
                counts[key] += 1
                if float(value) not in (0, 1):
                    beyond_0_and_1.add(key)
    found = {}
    for key, count in counts.items():
        # Any other flag differs from today's by its rule already.
        keeps_its_rule = key == IS_SUCCESS or given_rule(rules, key) is not None
        is_where_given = count < episodes and keeps_its_rule and key not in beyond_0_and_1
        found[key] = _earlier_reduction(rules, key, is_where_given)
    return found


def _earlier_reduction(rules: Mapping[str, str], key: str, is_where_given: bool) -> Reduction:
    rule, now = _earlier_rule(rules, key), reduction_of(rules, key)
    if now.rule == rule and not is_where_given:
        return now
    return Reduction(rule, is_where_given=is_where_given)


def _earlier_rule(rules: Mapping[str, str], key: str) -> str:
    if rule := given_rule(rules, key):
        return rule
    if key == IS_SUCCESS:
        return "last"
    if key.endswith(("count", "amount")):
        return "mean"
    return "sum"


def _published_rows(folder: Path) -> Iterator[dict[str, str]]:
    for path in (folder / "episodes.csv", folder / "evaluations.csv"):
        if path.exists():
            with path.open(encoding="utf-8", errors="replace", newline="") as file:
                yield from csv.DictReader(file, restval="")


def _is_whole(number: float) -> bool:
    return math.isfinite(number) and abs(number - round(number)) < 1e-9

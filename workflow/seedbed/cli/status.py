"""`seedbed status`."""

import json
import sys
import time
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from seedbed.cli.edits import as_diff, describe_edits, edits_since_game, edits_since_run
from seedbed.cli.experiment import experiment_of
from seedbed.config.fingerprint import describe_differences
from seedbed.config.sweeps import swept_text
from seedbed.console import aligned
from seedbed.errors import UserError, truncated_list
from seedbed.plan.code import Edit
from seedbed.plan.decisions import is_settled, known_rounds
from seedbed.plan.interim_analyses import SequentialTest
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.runs import RunName, TrainedRun
from seedbed.plan.statuses import StatusRow, imported_row, member_rows, trained_row, trial_rows, waiting_rows
from seedbed.results.lock import current_holder
from seedbed.results.record import TrainedRecord, read_run_record
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.status import Status
from seedbed.steps.stored_score import stored_score
from seedbed.store.status import format_duration, short_number
from seedbed.tuning.plan.rounds import Search
from seedbed.tuning.schedule import leader, tuning_score

_SECONDS_BETWEEN_POLLS = 2
_UNDER_WAY = (Status.PENDING, Status.RUNNING, Status.STALLED, Status.PAUSED)


@dataclass(frozen=True)
class _Row(StatusRow):
    fingerprint: str | None = None
    # To the user's code, if they are why it would train.
    edits: list[Edit] | None = None
    score: float | None = None

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self.name) | asdict(self.status)
        if self.fingerprint:
            fields |= {"budget": self.budget, "fingerprint": self.fingerprint, "score": self.score}
        fields["changed_files"] = [edit.path for edit in self.edits or []]
        return fields | {"would_train": self.reason is not None, "reason": self.reason}


def status(arguments: Namespace) -> None:
    """Prints a row for each run and each member of a game. It changes no file."""
    plan = plan_experiment(experiment_of(arguments))
    scores: dict[RunName, float | None] = {}
    while True:
        rows = _rows(plan, scores)
        is_last = not arguments.watch or not _is_under_way(plan, rows)
        if arguments.json:
            print(json.dumps([row.as_json() for row in rows], indent=None if arguments.watch else 1), flush=True)
        else:
            _print_text(plan, rows, arguments, is_last)
        if is_last:
            return
        time.sleep(_SECONDS_BETWEEN_POLLS)


def _rows(plan: Plan, scores: dict[RunName, float | None]) -> list[_Row]:
    rows = [_trained_row(plan, run, scores) for run in plan.trained_so_far()]
    others = [*trial_rows(plan), *waiting_rows(plan), *(imported_row(plan, run) for run in plan.imported)]
    rows += [_Row(**vars(row)) for row in others]
    return rows + [row for game in plan.games for row in _member_rows(plan, game)]


def _is_under_way(plan: Plan, rows: list[_Row]) -> bool:
    if any(row.status.state in _UNDER_WAY for row in rows):
        return True
    # Between two rounds of a decision, no run is.
    return bool((plan.sequential_tests or plan.deferred) and current_holder(plan.layout))


def _print_text(plan: Plan, rows: list[_Row], arguments: Namespace, is_last: bool) -> None:
    if arguments.watch and sys.stdout.isatty():
        print("\033[H\033[J", end="")
    lines = [_search_line(plan, search) for search in plan.searches]
    lines += [_decide_line(plan, test) for test in plan.sequential_tests]
    print(_table(rows), *lines, sep="\n", flush=True)
    if is_last:  # Stacks would push a table that is watched off the screen.
        _print_stacks(rows)
        _print_edits(plan, rows, arguments.diff)


def _score(run: TrainedRun, known: dict[RunName, float | None]) -> float | None:
    """From the store, as the tables may be those of another `score`. `known` spares `--watch` reading logs again."""
    if known.get(run.name) is None:
        with suppress(UserError):  # A damaged run is for `snakemake` to report.
            known[run.name] = stored_score(run.stored, run.options.score)
    return known.get(run.name)


def _trained_row(plan: Plan, run: TrainedRun, scores: dict[RunName, float | None]) -> _Row:
    row = trained_row(plan, run)
    found, reason, edits = row.status, row.reason, None
    if found.state == Status.PENDING:
        edits, published = edits_since_run(plan, run), read_run_record(plan.layout.run(run.name.key))
        if edits is not None:
            reason = describe_edits(edits)
        elif isinstance(published, TrainedRecord):
            reason = "; ".join(describe_differences(published.spec, run.spec.to_dict()))
        else:
            reason = "new run"
    score = _score(run, scores) if found.state == Status.FINISHED else None
    return _Row(run.name, found, reason, row.budget, run.stored.fingerprint, edits, score)


def _search_line(plan: Plan, search: Search) -> str:
    design, state = search.design, search.findings(plan.layout.folder).state
    line = f"{search.title}: {state.rounds} of {search.last_round} rounds, {len(state.trials)} trials"
    best = leader(design, state)
    if best is None:
        return f"{line}."
    values = ", ".join(f"{key}={swept_text(value)}" for key, value in state.trials[best].values.items())
    standing = "leads" if state.winner is None else "has won"
    return f"{line}; trial {best} {standing}, with {_shown(tuning_score(design, state, best), '.4g')} ({values})."


def _member_rows(plan: Plan, planned: PlannedGame) -> Iterator[_Row]:
    edits = edits_since_game(plan, planned)
    for row in member_rows(plan, planned):
        if edits and row.status.state == Status.PENDING:
            yield _Row(row.name, row.status, describe_edits(edits), edits=edits)
        else:
            yield _Row(**vars(row))


def _table(rows: list[_Row]) -> str:
    table = [["env", "agent", "seed", "state", "steps", "steps/s", "left", "return", "score", "would train because"]]
    table += [_cells(row) for row in rows]
    lines = aligned(table, text_columns=len(table[0]))
    counts = ", ".join(f"{count} {state}" for state, count in Counter(row.status.state for row in rows).items())
    return "\n".join([*lines, f"{len(rows)} runs: {counts or 'nothing to train or merge'}."])


def _decide_line(plan: Plan, test: SequentialTest) -> str:
    rounds = known_rounds(test, plan.layout.folder)
    verdicts = Counter(pair.verdict for pair in test.pairs_after(rounds))
    line = f"{test.title}: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.items())}"
    if is_settled(test, rounds):
        return f"{line}; done after {test.seed_counts[len(rounds) - 1]} seeds."
    return (
        f"{line}; the next analysis is after {test.seed_counts[len(rounds)]} seeds, of at most {test.seed_counts[-1]}."
    )


def _print_stacks(rows: list[_Row]) -> None:
    """Prints the stack of each failure once, with the runs that have it."""
    rows_by_stack = defaultdict(list)
    for row in rows:
        if row.status.state == Status.FAILED and row.status.stack:
            # A script's failure names its own folder in the store.
            rows_by_stack[row.status.stack.replace(row.fingerprint or "", "")].append(row)
    for alike in rows_by_stack.values():
        print(f"\n{truncated_list([row.name.key for row in alike])} failed:\n{alike[0].status.stack}")


def _print_edits(plan: Plan, rows: list[_Row], as_diffs: bool) -> None:
    edits = dict.fromkeys(edit for row in rows for edit in row.edits or [])
    if as_diffs:
        print("", *(as_diff(plan, edit) for edit in edits), sep="\n")
    if any(row.edits is not None for row in rows):
        shown = "" if as_diffs or not edits else " `seedbed status --diff` shows it."
        what = "data" if edits and all(edit.is_data for edit in edits) else "code"
        print(f"Your {what} has been edited.{shown} If the edit changes no run, `seedbed accept` keeps them.")
    elif as_diffs:
        print("No edit to your code would train a run again.")


def _cells(row: _Row) -> list[str]:
    name, found = row.name, row.status
    steps = _shown(found.steps, ",")
    if row.budget:
        steps += f" of {row.budget:,}"
    state = str(found.state)
    if found.state == Status.RUNNING:
        left, reason = format_duration(found.seconds_left), ""
    elif found.state == Status.STALLED:
        state = f"stalled for {format_duration(found.stalled_seconds)}"
        left, reason = "", ""
    else:
        left, reason = "", (row.reason or "").partition("\n")[0]
    # Beside a score, the last evaluation of training would only be mistaken for it.
    values = [found.latest_return, None] if row.score is None else [None, row.score]
    returns = ["" if value is None else short_number(value) for value in values]
    return [name.env, name.agent, str(name.seed), state, steps, _shown(found.rate, ",.0f"), left, *returns, reason]


def _shown(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)

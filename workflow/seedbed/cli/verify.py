"""`seedbed verify`: trains runs again from nothing, and holds them against the results."""

import csv
import subprocess
import tempfile
from argparse import Namespace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from seedbed.bundle import script_command
from seedbed.cli.experiment import chosen_runs, experiment_of
from seedbed.errors import UserError
from seedbed.logs.points import Points
from seedbed.logs.tabular.csv_writer import restore_text
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.runs import TrainedRun
from seedbed.results.record import TrainedRecord, read_run_record
from seedbed.status import StopReason
from seedbed.store import provenance
from seedbed.store.fingerprint import differences
from seedbed.store.reading import RunContent, read_run
from seedbed.store.run import RunOptions, StoredRun

_NEVER = 2**62


class _Point(NamedTuple):
    step: int
    tag: str
    # As text, in which NaN equals NaN.
    value: str


def verify(arguments: Namespace) -> int:
    """Verifies the chosen runs, and gives the exit code."""
    plan = plan_experiment(experiment_of(arguments))
    chosen = _runs_to_verify(plan, arguments)
    if not chosen:
        raise UserError("No trained run fits that choice. `seedbed status` lists the runs.")
    differing = 0
    for run in chosen:
        if problems := _verify_run(plan, run):
            differing += 1
            print(f"{run.name.key}: DIFFERS. {' '.join(problems)}", flush=True)
        else:
            print(f"{run.name.key}: identical weights and curves.", flush=True)
    print(f"{len(chosen) - differing} of {len(chosen)} runs verified.")
    return 1 if differing else 0


def _runs_to_verify(plan: Plan, arguments: Namespace) -> list[TrainedRun]:
    runs = chosen_runs(plan, arguments)
    if arguments.all or arguments.seed:
        return runs
    first_seeds: dict[tuple[str, str], TrainedRun] = {}
    for run in runs:
        first_seeds.setdefault((run.name.env, run.name.agent), run)
    return list(first_seeds.values())


def _verify_run(plan: Plan, run: TrainedRun) -> list[str]:
    """What differs, in sentences."""
    folder = plan.layout.run(run.name.key)
    record = read_run_record(folder)
    if not isinstance(record, TrainedRecord) or not (folder / "scalars.csv").exists():
        raise UserError(f"{folder}: has no results to verify. Run snakemake first.")
    again = _train_again(plan, run, record)
    from seedbed.training.agents import saved_weights_sha256

    problems = _first_difference(_published_points(folder / "scalars.csv"), _as_rows(again.points))
    if not saved_weights_sha256(folder / "model.zip") == again.result.weights_sha256 == record.weights_sha256:
        problems.append("The final weights differ.")
    causes = differences(record.spec, run.spec.to_dict())
    if not record.exact:
        causes.append("a resume was not exact")
    if record.revision < again.result.revision and record.warnings:
        causes.append("an earlier release trained it; see the warnings in its run.json")
    causes += provenance.changes(record.versions, again.result.versions)
    causes += provenance.changes(record.hardware, again.result.hardware)
    if problems and causes:
        problems.append(f"Likely cause: {'; '.join(causes)}.")
    return problems


def _train_again(plan: Plan, run: TrainedRun, record: TrainedRecord) -> RunContent:
    # A run that a clock did not end must not be ended by one now.
    last_step = record.steps if record.stop_reason == StopReason.MAX_SECONDS else _NEVER
    options = RunOptions(run.name.env, run.name.agent, stop_at_step=last_step)
    with tempfile.TemporaryDirectory(dir=plan.layout.folder, prefix=".verify-") as store:
        again = StoredRun.create(Path(store), run.spec, options)
        subprocess.run([*script_command("train"), "--", str(again.folder)])
        return read_run(again)


def _published_points(path: Path) -> list[_Point]:
    with path.open(encoding="utf-8", newline="") as file:
        return [
            _Point(int(row["step"]), restore_text(row["tag"]), repr(float(row["value"])))
            for row in csv.DictReader(file)
        ]


def _as_rows(points: Points) -> list[_Point]:
    rows = zip(points.step.tolist(), points.tag.tolist(), points.value.tolist(), strict=True)
    return [_Point(step, points.tags[tag], repr(value)) for step, tag, value in rows]


def _first_difference(published: list[_Point], again: list[_Point]) -> list[str]:
    for old, new in zip_longest(_repeatable(published), _repeatable(again)):
        if old != new:
            step = min(point.step for point in (old, new) if point)
            return [
                f"The first difference is at step {step}: the results have {_describe(old)}, "
                f"and training again gave {_describe(new)}."
            ]
    return []


def _repeatable(points: list[_Point]) -> list[_Point]:
    return [point for point in points if not point.tag.startswith("time/")]


def _describe(point: _Point | None) -> str:
    return f"{point.tag} = {point.value} at step {point.step}" if point else "nothing"

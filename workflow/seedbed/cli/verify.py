"""`seedbed verify`: trains runs again from nothing, and holds them against the results."""

import csv
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from seedbed.bundle import bundled
from seedbed.cli.experiment import experiment_of
from seedbed.errors import UserError
from seedbed.files import read_json
from seedbed.logs.segments import read_segments
from seedbed.logs.tabular.csv_writer import restore_text
from seedbed.pipeline.plan import Plan, PlannedRun, plan_experiment
from seedbed.pipeline.train import require_result
from seedbed.store import provenance
from seedbed.store.fingerprint import differences
from seedbed.store.run import RunOptions, StoredRun

Point = tuple[int, str, str]


def verify(arguments: Namespace) -> int:
    plan = plan_experiment(experiment_of(arguments))
    chosen = [
        run
        for run in plan.trained
        if all(
            wanted is None or str(getattr(run, key)) in wanted
            for key in ("env", "agent", "seed")
            for wanted in [getattr(arguments, key)]
        )
    ]
    if not (arguments.all or arguments.seed):
        chosen = list({(run.env, run.agent): run for run in reversed(chosen)}.values())[::-1]
    if not chosen:
        raise UserError("No trained run fits that choice. `seedbed status` lists the runs.")
    differing = 0
    for run in chosen:
        problems = _verify_run(plan, run)
        differing += bool(problems)
        print(
            f"{run.path}: " + (f"DIFFERS. {' '.join(problems)}" if problems else "identical weights and curves."),
            flush=True,
        )
    print(f"{len(chosen) - differing} of {len(chosen)} runs verified.")
    return int(differing > 0)


def _verify_run(plan: Plan, run: PlannedRun) -> list[str]:
    assert run.spec is not None and run.options is not None
    folder = plan.layout.run(run.path)
    if not (folder / "scalars.csv").exists():
        raise UserError(f"{folder}: has no results to verify. Run snakemake first.")
    record = read_json(folder / "run.json")
    # A run that a clock did not end must not be ended by one now.
    last_step = record["steps"] if record["stop_reason"] == "max_seconds" else 2**62
    options = replace(RunOptions(run.env, run.agent), stop_at_step=last_step)
    with tempfile.TemporaryDirectory(dir=plan.layout.folder, prefix=".verify-") as store:
        again = StoredRun.create(Path(store), run.spec, options)
        subprocess.run([sys.executable, "-P", str(bundled("workflow/scripts/train.py")), "--", str(again.folder)])
        result = require_result(again)
        points = read_segments(again.segments, result["logs"])[0]
        from seedbed.training.agents import saved_weights_sha256

        same_weights = (
            saved_weights_sha256(folder / "model.zip") == result["weights_sha256"] == record["weights_sha256"]
        )
    with (folder / "scalars.csv").open(encoding="utf-8", newline="") as file:
        before = [
            (int(row["step"]), restore_text(row["tag"]), repr(float(row["value"]))) for row in csv.DictReader(file)
        ]
    now = zip(
        points.step.tolist(), (points.tags[code] for code in points.tag), map(repr, points.value.tolist()), strict=True
    )
    problems = _first_difference(before, now) + ["The final weights differ."] * (not same_weights)
    causes = differences(record["spec"], run.spec.to_dict()) + ["a resume was not exact"] * (not record["exact"])
    causes += [text for part in ("versions", "hardware") for text in provenance.changes(record[part], result[part])]
    return problems + [f"Likely cause: {'; '.join(causes)}."] * bool(problems and causes)


def _first_difference(before: Iterable[Point], now: Iterable[Point]) -> list[str]:
    repeatable = ([point for point in points if not point[1].startswith("time/")] for points in (before, now))
    for old, new in zip_longest(*repeatable):
        if old != new:
            step = min(point[0] for point in (old, new) if point)
            was, became = (
                f"{point[1]} = {point[2]} at step {point[0]}" if point else "nothing" for point in (old, new)
            )
            return [
                f"The first difference is at step {step}: the results have {was}, and training again gave {became}."
            ]
    return []

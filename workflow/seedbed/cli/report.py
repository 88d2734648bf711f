"""`seedbed report`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from seedbed.cli.experiment import experiment_of
from seedbed.errors import UserError, some
from seedbed.pipeline.aggregate import aggregate_step
from seedbed.pipeline.game_export import export_game_step, rounds_done
from seedbed.pipeline.plan import plan_experiment
from seedbed.pipeline.plan_files import write_plan
from seedbed.pipeline.present import plot_step, report_step
from seedbed.pipeline.publish import export_step, merge_step
from seedbed.pipeline.train import evaluate_step


def report(arguments: Namespace) -> None:
    plan = plan_experiment(experiment_of(arguments))
    layout = plan.layout
    write_plan(plan)
    published = {run.path for run in plan.runs if (layout.run_work(run.path) / "points.npz").exists()}
    waiting = [run.path for run in plan.trained if run.path not in published and run.stored.result() is None]
    games = [
        path
        for path, game in plan.games.items()
        if rounds_done(layout.game_work(path)) <= plan.experiment.config.games[game["name"]].rounds
    ]
    if (waiting or games) and not arguments.partial:
        raise UserError(
            f"Not finished: {some([*waiting, *games])}. Run snakemake, or add --partial to report on what exists."
        )

    def attempt(step: Callable[[Path], None], path: Path) -> bool:
        try:
            step(path)
        except UserError as error:
            if not arguments.partial:
                raise
            print(f"Left out: {error}", file=sys.stderr)
            return False
        return True

    for run in (run for run in plan.runs if run.path not in waiting):
        work = layout.run_work(run.path)
        if run.path not in published and attempt(merge_step, work / "source.json"):
            export_step(work / "source.json")
        if run.spec is not None and not (work / "evaluation.json").exists():
            attempt(evaluate_step, work / "requests.json")
    for path in plan.games:
        attempt(export_game_step, layout.game_work(path))
    findings = aggregate_step(layout.plan)
    plot_step(layout)
    report_step(layout, with_videos=plan.experiment.config.video and not findings.partial)
    if findings.partial:
        layout.findings.unlink()  # So that snakemake never takes these tables for the final ones.
    print(f"{findings.partial} Open {layout.folder / 'report.html'}".strip())

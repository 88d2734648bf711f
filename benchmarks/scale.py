"""The workflow's own cost with many runs: tables, imports, the report, and a `snakemake` with nothing to do.

These are whole commands on 2 cores. The runs with real files are copies of one tiny run. Seedbed keeps every imported
point and writes each run's event file and CSVs; tensorboard-reducer writes one table of mean, deviation and median.
"""

import argparse
import contextlib
import shutil
from pathlib import Path

import numpy as np

import seedbed
from common import ENVIRONMENT, in_new_process, make_project, measure, print_header, print_row, scratch
from reading import write_scalars
from seedbed.config.experiment import load_experiment
from seedbed.importers.discovery import MERGED_NAME
from seedbed.logs.csv_writer import write_rows
from seedbed.plan.jobs import PublishingJob
from seedbed.plan.plan import plan_experiment
from seedbed.plan.publishing import publishing_jobs
from seedbed.results.folder import write_format
from seedbed.results.layout import RUN_CSVS, RUN_RECORD, TABLES
from seedbed.runners.sb3.files import MODELS
from seedbed.steps.evaluate import evaluate
from seedbed.steps.export_csv import export_csv
from seedbed.steps.merge_events import merge_events
from seedbed.steps.train import train
from seedbed.store.run import StoredRun


def timed_snakemake(project: Path, *targets: str) -> tuple[str, str, float]:
    ran = measure("snakemake", *targets, folder=project, environment=ENVIRONMENT)
    return f"{ran.seconds:.1f}", f"{ran.peak_mb:.0f}", ran.seconds


def scipy_bootstrap(file: str) -> int:
    """The peer: SciPy's intervals for the mean, median and IQM of each agent on each env, and nothing else."""
    import pandas as pd
    from scipy import stats

    statistics = (np.mean, np.median, lambda scores, axis: stats.trim_mean(scores, 0.25, axis))
    groups = pd.read_csv(file).groupby(["env", "agent"])["score"]
    return len(
        [stats.bootstrap([g], each, n_resamples=2000, method="percentile") for _, g in groups for each in statistics]
    )


def tables(root: Path) -> None:
    envs, generator = {f"env-{n}": {"score_range": [0, 1]} for n in range(26)}, np.random.default_rng(0)
    project = make_project(root / "tables", {"name": "b", "envs": envs, "imports": [{"scores": "scores.csv"}]})
    rows = (
        {"env": e, "agent": f"agent-{a}", "seed": s, "score": generator.gamma(2 + a / 5) / 3}
        for e in envs
        for a in range(7)
        for s in range(100)
    )
    write_rows(project / "scores.csv", ["env", "agent", "seed", "score"], rows)
    *shown, seconds = timed_snakemake(project, "results/b/tables/summary.csv")
    peer = in_new_process(scipy_bootstrap, project / "scores.csv").seconds
    print_row(
        "All tables, 7 agents × 26 envs × 100 seeds", *shown, f"{seconds / peer:.1f}× SciPy's per-env bootstraps alone"
    )


def imports(root: Path) -> None:
    entry = {"path": "logs/{seed}", "env": "env", "agent": "agent"}
    project = make_project(root / "imports", {"name": "b", "imports": [entry], "analysis": {"tags": ["*"]}})
    folders = [write_scalars(project / f"logs/{seed}", 50_000, seed) for seed in range(100)]
    *shown, seconds = timed_snakemake(project, "results/b/tables/curves.csv")
    assert seedbed.load(project / "results/b").curves["n"].tolist() == [100] * 50_000
    peer = measure(
        "tb-reducer", *folders, "-o", root / "reduced.csv", "-r", "mean,std,median", environment=ENVIRONMENT
    ).seconds
    print_row(
        "Merge, export and aggregate 100 runs of 50,000 points", *shown, f"{seconds / peer:.2f}× tensorboard-reducer"
    )


def finish_without_training(project: str) -> None:
    """Trains one run, and stores copies of it as all the others."""
    with contextlib.chdir(project):
        plan = plan_experiment(load_experiment([Path("config.yaml")]))
        first, *others = plan.trained
        train(StoredRun.create(plan.experiment.store, first.spec, first.options))
        for run in others:
            shutil.copytree(first.stored.folder, run.stored.folder, ignore=shutil.ignore_patterns("checkpoints"))
        for jobs in publishing_jobs(plan).runs:
            merge_events(jobs.merge)
            export_csv(jobs.merge.export())
            evaluate(jobs.evaluate)


def lay_out_as_finished(project: str) -> None:
    """Empty files in place of every output, each under its job's stamp. An idle snakemake reads only the stamps."""

    def touch(*paths: Path) -> list[Path]:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return list(paths)

    def finish(job: PublishingJob, *paths: Path) -> None:
        with job.publishing() as staged:
            staged.keep(touch(*paths))

    with contextlib.chdir(project):
        plan = plan_experiment(load_experiment([Path("config.yaml")]))
        layout, jobs = plan.layout, publishing_jobs(plan)
        for run, own in zip(plan.trained, jobs.runs, strict=True):
            key, folder = run.name.key, layout.run(run.name.key)
            touch(run.stored.folder / "result.json", run.stored.marker)
            merged = [folder / name for name in (RUN_RECORD, MERGED_NAME, *MODELS.values())]
            finish(own.merge, layout.points(key), layout.episodes(key), *merged)
            finish(own.merge.export(), *(folder / name for name in RUN_CSVS))
            finish(own.evaluate, layout.scores(key))
        write_format(layout)
        finish(jobs.config, layout.resolved_config)
        finish(jobs.aggregate, *map(layout.table, TABLES), *layout.headlines)
        finish(jobs.plot, layout.previews / "a")
        finish(jobs.report, layout.report)


def many_runs(root: Path, runs: int) -> Path:
    agent = {"engine": "fast", "n_envs": 8, "params": {"policy_kwargs": {"net_arch": [4]}}}
    config = {
        "name": "b",
        "seeds": runs // 10,
        "steps": 2000,
        "envs": ["CartPole-v1"],
        "agents": {"a2c": agent | {"sweep": {"params.gamma": [(90 + n) / 100 for n in range(10)]}}},
        "evaluation": {"every": 200, "episodes": 2},
        "precheck": False,
    }
    return make_project(root / f"project-{runs}", config)


def idle(root: Path, project: Path, runs: int, outputs: str) -> None:
    *shown, seconds = timed_snakemake(project)
    bare = root / f"bare-{runs}"
    bare.mkdir()
    for number in range(runs):
        (bare / f"{number}.out").touch()
    (bare / "Snakefile").write_text(
        f'rule all:\n  input: expand("{{n}}.out", n=range({runs}))\nrule one:\n  output: touch("{{n}}.out")\n'
    )
    peer = timed_snakemake(bare, "--cores=1")[2]
    against = f"{seconds / peer:.1f}× a Snakefile of one trivial job a run"
    print_row(f"Nothing to do, {runs:,} finished runs, {outputs}", *shown, against)


def idle_on_empty_files(root: Path, runs: int) -> None:
    project = many_runs(root, runs)
    in_new_process(lay_out_as_finished, project)
    idle(root, project, runs, "empty files")


def report(root: Path) -> None:
    project = many_runs(root, 1000)
    in_new_process(finish_without_training, project)
    timed_snakemake(project)
    idle(root, project, 1000, "real files")
    print(f"\nThe report of 1,000 runs has {(project / 'results/b/report.html').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    parts = {
        "tables": tables,
        "imports": imports,
        "idle": lambda root: idle_on_empty_files(root, 1000),
        "idle-large": lambda root: idle_on_empty_files(root, 10_000),
        "report": report,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    print_header("Work", "Seconds", "Peak MB", "Time against a peer")
    for name in parser.parse_args().only:
        with scratch() as folder:
            parts[name](folder)

import json
import os
import random
import re
import shutil
import subprocess
from argparse import Namespace
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
import yaml

import seedbed
from seedbed.cli.experiment import writing_to
from seedbed.cli.init import init
from seedbed.config.experiment import expand, load_experiment
from seedbed.logs.segments import read_episodes, read_segments
from seedbed.migrations.resuming import restore_any
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.results.findings import load_findings
from seedbed.runners.interface import TrainingJob
from seedbed.selfplay.steps.export_game import export_game
from seedbed.selfplay.steps.play_payoffs import play_payoffs
from seedbed.steps.aggregate import aggregate
from seedbed.steps.decide import decide
from seedbed.steps.evaluate import evaluate
from seedbed.steps.export_csv import export_csv
from seedbed.steps.merge_events import merge_events
from seedbed.steps.paper import paper_part
from seedbed.steps.plot import plot
from seedbed.steps.publish import publish_slot
from seedbed.steps.report import report
from seedbed.steps.resolve_config import resolve_config
from seedbed.steps.start import prepare_training, register_runs
from seedbed.steps.train import train as train_step
from seedbed.steps.train_slot import train_slot
from seedbed.store.run import RestartError, StoredRun

ROOT = Path(__file__).parents[1]
SMALL_NET = {"policy_kwargs": {"net_arch": [16]}}
ON_POLICY = {"n_steps": 16, "batch_size": 16, "n_epochs": 2} | SMALL_NET
OFF_POLICY = {"learning_starts": 60, "batch_size": 16, "buffer_size": 1000, "train_freq": 4} | SMALL_NET
QUICK_EVALUATION = {"every": 64, "episodes": 2, "final_episodes": 3, "max_episode_steps": 25}
TINY = {
    "name": "tiny",
    "seeds": 1,
    "steps": 192,
    "envs": ["CartPole-v1"],
    "agents": {"ppo": {"params": ON_POLICY}},
    "evaluation": QUICK_EVALUATION,
    "checkpoint": {"every_steps": 32},
    "analysis": {"tags": ["eval/mean_reward"], "formats": ["png"]},
}


class Killed(BaseException):
    pass


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")
    return shutil.which(program)


def planned(agent, env="CartPole-v1", **top):
    """The one run of an agent on an env, which is an id, an import path or a mapping."""
    entry = env if isinstance(env, dict) else {"entry_point": env} if "." in env else {"id": env}
    return plan_experiment(expand(TINY | {"envs": {"env": entry}, "agents": {"agent": agent}} | top)).runs[0]


def stored(run, store="store", **options):
    return StoredRun.create(Path(store), run.spec, replace(run.options, **options))


def train(run, store="store", kill_at=(), finish=True, **options):
    """Trains in this process, and drops the trainer at each of the given steps."""
    from seedbed.runners.sb3.randomness import seed_generators
    from seedbed.runners.sb3.training.trainer import Trainer

    class Doomed(Trainer):
        def after_step(self, infos, dones):
            if self.model.num_timesteps >= self.last_step:
                raise Killed
            return super().after_step(infos, dones)

    folder = stored(run, store, **options)
    for step in kill_at:
        Doomed.last_step = step
        with pytest.raises(Killed):
            Doomed(TrainingJob(folder, restore=restore_any)).train()
        seed_generators(random.SystemRandom().randrange(2**31))
    if finish:
        try:
            Trainer(TrainingJob(folder, restore=restore_any)).train()
        except RestartError:
            Trainer(TrainingJob(folder)).train()
    return folder


def points_of(run):
    return read_segments(run.segments, run.result().logs)[0]


def outcome(run):
    """All of a stored run that must repeat exactly."""
    points, result = points_of(run), run.result()
    rows = zip(points.step.tolist(), points.tag.tolist(), points.value.tolist(), strict=True)
    return {
        "weights": result.digest,
        "best_step": result.best_step,
        "scalars": [(s, points.tags[t], repr(v)) for s, t, v in rows if not points.tags[t].startswith("time/")],
        "episodes": read_episodes(run.segments, result.logs),
        "live": timeless(run.segments / "progress.csv"),
    }


def timeless(path, without=()):
    """A CSV's text without what depends on the clock."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    table = table.drop(columns=list(without), errors="ignore")
    if "tag" in table:
        table = table[~table["tag"].str.startswith("time/")]
    return table[[name for name in table if "time" not in name and "seconds" not in name]].to_csv(index=False)


class Project:
    """An experiment folder, as `seedbed init` makes it."""

    def __init__(self, folder, config=None):
        self.folder = Path(folder).absolute()
        with redirect_stdout(StringIO()):
            init(Namespace(folder=self.folder, helper=False))
        for module in (ROOT / "tests/user_code").glob("*.py"):
            shutil.copy(module, self.folder)
        self.config = {}
        self.configure(**config or TINY)

    def configure(self, **changes):
        self.config |= changes
        (self.folder / "config.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))
        self.results = self.folder / "results" / self.config["name"]
        return self

    def run(self, *command, ok=True, **options):
        """The command's output."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 900} | options
        ran = subprocess.run([str(word) for word in command], cwd=self.folder, **options)
        assert (ran.returncode == 0) == ok, ran.stdout
        return ran.stdout

    def snakemake(self, *arguments, **options):
        assert "SEEDBED_TEST_IS_MARKED" in os.environ, "a test that starts Snakemake needs @pytest.mark.snakemake"
        return self.run("snakemake", *arguments, **options)

    def tables(self, *arguments, **options):
        """Runs Snakemake as far as the tables, for a test that looks at no figure or report."""
        return self.snakemake(f"results/{self.config['name']}/tables/scores.csv", *arguments, **options)

    def carry_out(self, draw=False):
        """Does the due jobs in this process, for a test whose subject is what comes after them."""
        with chdir(self.folder):
            return carry_out(plan_experiment(load_experiment([Path("config.yaml")])), draw)

    def jobs_of(self, rule):
        """How many jobs of a rule the last command finished."""
        return max(self.folder.glob(".snakemake/log/*")).read_text().count(f"(Rule: {rule})")

    def status(self):
        return json.loads(self.run("seedbed", "status", "--json"))

    def table(self, name):
        return pd.read_csv(self.results / "tables" / f"{name}.csv")

    def record(self, path):
        return json.loads((self.results / "runs" / path / "run.json").read_text())


def trained_in(output):
    return sorted(
        line.partition(":")[0] for line in output.splitlines() if re.search(r": finished (with score|after) ", line)
    )


def files_of(folder):
    """The bytes and time of each file below a folder, and the target of each link."""
    return {
        path: os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mtime_ns)
        for path in Path(folder).rglob("*")
        if path.is_symlink() or path.is_file()
    }


STEPS = {
    "resolve_config": resolve_config,
    "merge_events": merge_events,
    "export_csv": export_csv,
    "evaluate": evaluate,
    "decide": decide,
    "train_slot": partial(train_slot, restore=restore_any),
    "publish_slot": publish_slot,
    "play_payoffs": play_payoffs,
    "export_game": export_game,
    "aggregate": aggregate,
}
DRAWING_STEPS = {"plot": plot, "paper_figure": paper_part, "paper_table": paper_part, "report": report}


def carry_out(plan, draw=False):
    """Does a plan's due jobs in this process. Gives the rule of each."""
    with writing_to(plan):
        return _carry_out(plan, draw)


def _carry_out(plan, draw):
    graph, steps = JobGraph(plan), STEPS | (DRAWING_STEPS if draw else {})
    register_runs(graph)
    prepare_training(graph)
    for run in graph.to_train.values():
        train_step(run.stored, restore=restore_any)
    done = ["train"] * len(graph.to_train)
    for node in graph.nodes.values():
        if node.due and node.job.rule in steps and node not in graph.rounds.idle:
            steps[node.job.rule](node.job)
            done.append(node.job.rule)
            graph.rounds.with_work([node])
    return done


def report_on(config, draw=False):
    """Runs an experiment in this process. Gives what `seedbed.load` gives, and the findings."""
    plan = plan_experiment(expand({"name": "imported"} | config))
    carry_out(plan, draw)
    return seedbed.load(plan.layout.folder), load_findings(plan.layout)

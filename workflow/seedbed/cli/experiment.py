"""The experiment that a command is about."""

from argparse import Namespace
from typing import Any

import yaml

from seedbed.config.experiment import Experiment, load_experiment
from seedbed.errors import UserError
from seedbed.plan.plan import Plan
from seedbed.plan.runs import TrainedRun


def experiment_of(arguments: Namespace) -> Experiment:
    """Loads the config that `--configfile` and `--config` give, as Snakemake would take them."""
    return load_experiment(arguments.configfile, overrides_of(arguments))


def overrides_of(arguments: Namespace) -> dict[str, Any]:
    """The values of `--config`, still as text."""
    overrides = {}
    for entry in arguments.config:
        key, equals, value = entry.partition("=")
        if not equals:
            raise UserError(f"--config {entry}: write it as KEY=VALUE.")
        try:
            overrides[key] = yaml.load(value, yaml.BaseLoader)
        except yaml.YAMLError:
            overrides[key] = value
    return overrides


def chosen_runs(plan: Plan, arguments: Namespace) -> list[TrainedRun]:
    """The trained runs that --env, --agent and --seed leave."""
    runs = plan.trained_so_far()
    for key in ("env", "agent", "seed"):
        if wanted := getattr(arguments, key, None):
            runs = [run for run in runs if str(getattr(run.name, key)) in wanted]
    return runs

"""The experiment that a command is about."""

from argparse import Namespace
from contextlib import AbstractContextManager
from typing import Any

import yaml

from seedbed.config.experiment import Experiment, load_experiment
from seedbed.errors import UserError
from seedbed.migrations.on_open import migrated_and_locked, read_as_migrated, require_compatible
from seedbed.plan.plan import Plan
from seedbed.plan.runs import RunName, TrainedRun
from seedbed.store.tracking import TrackedRun


def experiment_of(arguments: Namespace) -> Experiment:
    """Loads the config that `--configfile` and `--config` give, as Snakemake would take them."""
    experiment = load_experiment(arguments.configfile, overrides_of(arguments))
    read_as_migrated(experiment)
    return experiment


def writing_to(plan: Plan) -> AbstractContextManager[None]:
    """Holds the experiment for a command that changes it."""
    require_compatible(plan)
    return migrated_and_locked(plan)


def overrides_of(arguments: Namespace) -> dict[str, Any]:
    """The values of `--config`, still as text."""
    overrides = {}
    for entry in arguments.config:
        key, equals, value = entry.partition("=")
        if not equals:
            raise UserError(f"--config {entry}: write it as KEY=VALUE.")
        try:
            overrides[key] = yaml.load(value, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            overrides[key] = value
    return overrides


def chosen_runs(plan: Plan, arguments: Namespace) -> list[TrainedRun]:
    """The trained runs that --env, --agent and --seed leave."""
    return [run for run in plan.trained_so_far() if is_chosen(run.name, arguments)]


def is_chosen(run: RunName | TrackedRun, arguments: Namespace) -> bool:
    """Whether a run fits --env, --agent and --seed."""
    for key in ("env", "agent", "seed"):
        wanted = getattr(arguments, key, None)
        if wanted and str(getattr(run, key)) not in wanted:
            return False
    return True

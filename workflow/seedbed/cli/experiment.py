"""The experiment that a command is about."""

from argparse import Namespace

import yaml

from seedbed.config.experiment import Experiment, load_experiment
from seedbed.errors import UserError


def experiment_of(arguments: Namespace) -> Experiment:
    """Loads the config that `--configfile` and `--config` give, as Snakemake would take them."""
    overrides = {}
    for entry in arguments.config:
        key, equals, value = entry.partition("=")
        if not equals:
            raise UserError(f"--config {entry}: write it as KEY=VALUE.")
        try:
            overrides[key] = yaml.load(value, yaml.BaseLoader)
        except yaml.YAMLError:
            overrides[key] = value
    return load_experiment(arguments.configfile, overrides)

"""Writes config.resolved.yaml."""

import seedbed.steps.quiet_start  # noqa: F401
from seedbed.plan.jobs import ResolveConfig
from seedbed.steps.resolve_config import resolve_config
from seedbed.steps.script import run_script, step_parser

if __name__ == "__main__":
    run_script(step_parser(__doc__), ResolveConfig, resolve_config)

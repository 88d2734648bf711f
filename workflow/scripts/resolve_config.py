"""Writes config.resolved.yaml."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import ResolveConfig
from seedbed.process.script import run_script, step_parser
from seedbed.steps.resolve_config import resolve_config

if __name__ == "__main__":
    run_script(step_parser(__doc__), ResolveConfig, resolve_config)

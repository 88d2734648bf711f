"""Joins a run's logs into one event file, beside its record and models."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import MergeEvents
from seedbed.process.script import run_script, step_parser
from seedbed.steps.merge_events import merge_events

if __name__ == "__main__":
    run_script(step_parser(__doc__), MergeEvents, merge_events)

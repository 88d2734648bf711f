"""Does the work of merge_events, export_csv and evaluate for several runs."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import PublishBatch
from seedbed.process.script import run_script, step_parser
from seedbed.steps.publish import publish_batch

if __name__ == "__main__":
    run_script(step_parser(__doc__), PublishBatch, publish_batch)

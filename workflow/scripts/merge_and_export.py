"""Does the work of merge_events and export_csv for several runs."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import MergeAndExport
from seedbed.process.script import run_script, step_parser
from seedbed.steps.merge_and_export import merge_and_export

if __name__ == "__main__":
    run_script(step_parser(__doc__), MergeAndExport, merge_and_export)

"""Records the videos."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.plan.jobs import RecordVideos
from seedbed.process.script import run_script, step_parser
from seedbed.steps.video import record_videos

if __name__ == "__main__":
    run_script(step_parser(__doc__), RecordVideos, record_videos)

"""Makes the tables, figures and report of the archive whose draft is the working directory."""

import seedbed.process.quiet_start  # noqa: F401
from seedbed.archive.redraw import redraw_here
from seedbed.console import reporting_errors

if __name__ == "__main__":
    with reporting_errors():
        redraw_here()

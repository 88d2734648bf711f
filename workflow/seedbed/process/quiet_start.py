"""Each script imports this first, so that its other imports print neither a Ctrl-C's traceback nor a raw warning."""

import seedbed.process.quiet_interrupt  # noqa: F401
from seedbed import library_warnings

library_warnings.install()

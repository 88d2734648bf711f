"""The new process of `calls.py`. Its input is the pickled work, and its argument, if any, the file for the outcome."""

import faulthandler
import pickle
import sys

import seedbed.process.quiet_start  # noqa: F401
from seedbed.console import reporting_errors
from seedbed.process.calls import outcome_of, send_outcome


def _work() -> object:
    return pickle.load(sys.stdin.buffer)()


if __name__ == "__main__":
    faulthandler.enable(2)
    with reporting_errors():
        if sys.argv[1:]:
            send_outcome(sys.argv[1], outcome_of(_work))
        else:
            _work()

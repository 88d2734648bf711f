"""A call in another process brings back its result, its error and its death, in a fork and in a new process alike."""

import os
import signal
import sys
from functools import partial
from io import StringIO
from pathlib import Path

import pytest

from seedbed.failures import FailedError
from seedbed.process.calls import exit_with, in_fork, in_new_process
from seedbed.variables import read_variable

in_either = pytest.mark.parametrize("call", [in_fork, in_new_process])


def failure_of_call(call, work, **options):
    with pytest.raises(FailedError) as raised:
        call(work, **options)
    return raised.value


@in_either
def test_a_result_comes_from_another_process(call):
    assert call(partial(divmod, 7, 2)) == (3, 1)
    assert call(os.getpid) != os.getpid()


@in_either
def test_only_an_error_in_words_has_no_stack(call):
    in_words = failure_of_call(call, partial(read_variable, "NO_SUCH_VARIABLE"))
    assert "NO_SUCH_VARIABLE" in in_words.cause and in_words.stack is None and in_words.is_transient
    crash = failure_of_call(call, partial(divmod, 7, 0))
    assert crash.cause.startswith("ZeroDivisionError") and "Traceback" in crash.stack and not crash.is_transient
    assert failure_of_call(call, partial(sys.exit, 0)).cause.startswith("sys.exit(0)")


@in_either
def test_a_death_is_a_failure_that_may_pass_only_after_a_kill(call):
    exited = failure_of_call(call, partial(os._exit, 0))
    assert "code 0" in exited.cause and not exited.is_transient
    assert failure_of_call(call, partial(signal.raise_signal, signal.SIGKILL)).is_transient


def test_a_new_process_takes_a_folder_hides_its_output_and_may_end_early(capfd):
    Path("other").mkdir()
    assert in_new_process(Path.cwd, cwd=Path("other")) == Path.cwd() / "other"
    assert in_new_process(partial(exit_with, [1])) == [1]
    output = StringIO()
    failure = failure_of_call(in_new_process, partial(exec, "print('so far'); input()"), output=output)
    assert failure.cause.startswith("EOFError") and failure.stack.endswith("so far")
    assert (output.getvalue(), capfd.readouterr().out) == ("so far\n", "")

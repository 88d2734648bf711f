"""What the client and the server agree on. Each job imports this, so it takes only light modules."""

import os
import resource
import signal
import socket
import struct
import sys

# Each has the name of a server's socket, in Linux's abstract namespace.
ADDRESS_VARIABLE = "SEEDBED_FORK_SERVER"
RESULTS_ADDRESS_VARIABLE = "SEEDBED_RESULTS_FORK_SERVER"
# These scripts need no torch. Their own server imports pandas and Matplotlib on another core, before any is needed.
RESULTS_SCRIPTS = (
    *("resolve_config.py", "merge_events.py", "export_csv.py", "aggregate.py"),
    *("plot.py", "paper_figure.py", "paper_table.py", "report.py"),
)
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("GOTO_NUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
PASSED_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# The server's answer to a job that it takes. The client then sends its streams.
ACCEPTED = b"y"

_SET_FOR_EACH_JOB = {
    *(*THREAD_VARIABLES, "TMPDIR", "TMP", "TEMPDIR", "TEMP"),
    *("SHLVL", "PWD", "OLDPWD", "_", "LINES", "COLUMNS"),
}
_LIMITS = sorted({value for name, value in vars(resource).items() if name.startswith("RLIMIT_")})
_CREDENTIALS = struct.Struct("iII")


def is_set_for_each_job(variable: str) -> bool:
    """Whether Seedbed, Snakemake or the shell sets it."""
    return variable in _SET_FOR_EACH_JOB or variable.startswith("SEEDBED_")


def inherited_state() -> str:
    """What a process inherits. A job is forked only if its own are the server's, as `shell.prefix` may change them."""
    variables = sorted(item for item in os.environ.items() if not is_set_for_each_job(item[0]))
    umask = os.umask(0)
    os.umask(umask)
    limits = [resource.getrlimit(limit) for limit in _LIMITS]
    return ascii([sys.executable, os.getcwd(), variables, umask, limits, os.nice(0), sorted(os.sched_getaffinity(0))])


def is_same_user(connection: socket.socket) -> bool:
    """An abstract socket has no permissions, so each end checks the other."""
    _, user, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return user == os.geteuid()

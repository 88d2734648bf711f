"""The server that local jobs are forked from. Its arguments are its socket's descriptor, and modules to import.

For each job it forks a monitor, which forks the job. So a job outlives the server, as it would outlive Snakemake.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import Any, NamedTuple, NoReturn

import seedbed.process.quiet_start  # noqa: F401
from seedbed.process import descendants, fork_protocol
from seedbed.process.script import heavy_imports, set_forked
from seedbed.usercode.sources import is_library_file


class _ForkRequest(NamedTuple):
    surroundings: str
    script_and_arguments: list[str]
    variables: dict[str, str]


def serve(listener: socket.socket, modules: list[str]) -> NoReturn:
    """Imports the modules, and then takes jobs until it is killed. It is started with the passed signals blocked."""
    descendants.die_with_parent()
    surroundings = fork_protocol.inherited_state()
    _import_libraries(modules, [])
    known_scripts = set()
    while True:
        connection, _ = listener.accept()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        job = _read_job(connection)
        if job is not None and job.surroundings == surroundings:
            script = job.script_and_arguments[0]
            if script not in known_scripts:
                known_scripts.add(script)
                _import_libraries([], [script])
            if os.fork() == 0:
                listener.close()
                _become(job, _fork_and_monitor(connection))
                _run_script()
        connection.close()


def _import_libraries(modules: list[str], scripts: list[str]) -> None:
    """Imports the modules, and what the scripts import. If it exits, each job goes on in a new process."""
    before = set(sys.modules)
    try:
        with heavy_imports():
            for module in modules:
                importlib.import_module(module)
            for script in scripts:
                runpy.run_path(script)
            _skip_torchs_finalizers()
    except Exception:  # A job will meet the same error, and report it.
        sys.exit(1)
    if any(map(_may_be_the_users, set(sys.modules) - before)):
        sys.exit(0)


def _skip_torchs_finalizers() -> None:
    """As a process exits, torch takes its operators out of its tables. That would cost each fork 50 ms."""
    for finalizer in (each for each in gc.get_referrers(weakref.finalize) if type(each) is weakref.finalize):
        if (call := finalizer.peek()) and getattr(call[1], "__module__", None) == "torch.library":
            finalizer.atexit = False


def _may_be_the_users(module: str) -> bool:
    """A library may be a checkout that the user edits, and each run must then import its own snapshot of that."""
    beside_config = None if "." in module else PathFinder.find_spec(module, [os.getcwd()])
    if beside_config is not None and beside_config.loader is not None:
        return True
    file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
    return isinstance(file, str) and os.path.isfile(file) and not is_library_file(file)


def _read_job(connection: socket.socket) -> _ForkRequest | None:
    with suppress(OSError, ValueError), connection.makefile("rb") as lines:  # The client may have been killed.
        if fork_protocol.is_same_user(connection):
            return _ForkRequest(*json.loads(lines.readline()))
    return None


def _fork_and_monitor(connection: socket.socket) -> list[int]:
    """Returns only in the job's process, with the client's standard streams."""
    streams: list[int] = []
    with suppress(OSError):
        connection.sendall(fork_protocol.ACCEPTED)
        _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    if not streams:
        os._exit(0)
    job_pid = os.fork()
    if job_pid == 0:
        descendants.die_with_parent()
        connection.close()
        return streams
    # Whoever reads a pipe of the job's or the server's waits until all copies of it are closed.
    for descriptor in (*streams, 2):
        os.close(descriptor)
    _monitor(job_pid, connection)


def _monitor(job_pid: int, connection: socket.socket) -> NoReturn:
    """Tells the client how the job ended."""
    while signal.sigtimedwait(fork_protocol.PASSED_SIGNALS, 0):  # These came before there was a job to get them.
        pass
    threading.Thread(target=_pass_signals_on, args=(job_pid, connection), daemon=True).start()
    _, status = os.waitpid(job_pid, 0)
    with suppress(OSError):
        connection.sendall(str(os.waitstatus_to_exitcode(status)).encode())
    os._exit(0)


def _pass_signals_on(job_pid: int, connection: socket.socket) -> None:
    with suppress(OSError):
        while received := connection.recv(1):
            # A signal that this process has had too went to the whole group, and so the job has it already.
            if not signal.sigtimedwait(list(received), 0):
                os.kill(job_pid, received[0])
    with suppress(ProcessLookupError):
        os.kill(job_pid, signal.SIGKILL)  # The client was killed.


def _become(job: _ForkRequest, streams: list[int]) -> None:
    """Makes this process what the job's own would be."""
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
        os.close(stream)
    sys.stdin = sys.__stdin__ = _reopened(sys.stdin, "r")  # type: ignore[misc]
    sys.stdout = sys.__stdout__ = _reopened(sys.stdout, "w")  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = _reopened(sys.stderr, "w")  # type: ignore[misc]
    for name in [name for name in os.environ if fork_protocol.is_set_for_each_job(name)]:
        del os.environ[name]
    os.environ.update(job.variables)
    tempfile.tempdir = None
    sys.argv = job.script_and_arguments
    sys.orig_argv = [sys.executable, "-P", *sys.argv]
    set_forked()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, fork_protocol.PASSED_SIGNALS)


def _run_script() -> NoReturn:
    preloaded = _imported_packages()
    exit_code: Any = 0
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as leaving:
        exit_code = leaving.code
    # Taking the libraries apart takes longer than most small jobs. Any other code may rely on Python's own ending.
    if isinstance(exit_code, int) and _imported_packages() <= preloaded and threading.active_count() == 1:
        atexit._run_exitfuncs()
        gc.collect()
        for output in (sys.stdout, sys.stderr):
            with suppress(OSError):
                output.flush()
        os._exit(exit_code)
    sys.exit(exit_code)


def _imported_packages() -> set[str]:
    return {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names


def _reopened(stream: Any, mode: str) -> Any:
    """Python's stream remembers whether its file was a terminal, and whether it could seek."""
    return open(stream.fileno(), mode, buffering=1, encoding=stream.encoding, errors=stream.errors, closefd=False)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])

"""Starts the server, for the life of this process."""

import atexit
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from seedbed.bundle import package_file, python_command
from seedbed.process.fork_protocol import ADDRESS_VARIABLE, PASSED_SIGNALS, THREAD_VARIABLES

# If it is 0, each job imports the libraries itself.
SWITCH_VARIABLE = "SEEDBED_FORK"


class ForkServer:
    """It is started at most once. Jobs find its address in `variable`."""

    def __init__(self, variable: str = ADDRESS_VARIABLE) -> None:
        self._variable = variable
        self._process: subprocess.Popen[bytes] | None = None
        # Elsewhere, the system's libraries do not survive a fork.
        self.is_possible = sys.platform == "linux" and os.environ.get(SWITCH_VARIABLE) != "0"

    def start(self, modules: list[str]) -> None:
        """Returns at once. Jobs wait for the server until it has imported the modules."""
        if self._process is not None or not self.is_possible:
            return
        address = f"seedbed-{secrets.token_hex(16)}"
        # Ctrl-C reaches the whole process group, and is for the jobs. The server inherits the block.
        with socket.socket(socket.AF_UNIX) as listener, _passed_signals_blocked():
            listener.bind(f"\0{address}")
            listener.listen(socket.SOMAXCONN)
            self._process = subprocess.Popen(
                python_command([package_file("process/fork_server.py"), str(listener.fileno()), *modules]),
                env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
            )
        os.environ[self._variable] = address
        atexit.register(self.stop)

    def stop(self) -> None:
        """Jobs that have started go on."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()


@contextmanager
def _passed_signals_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

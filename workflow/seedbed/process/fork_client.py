"""A job's own process, which stands in for its fork. Its arguments are the job's script, and that script's.

Snakemake then still sees an ordinary process, with its own streams, signals and exit code. `multiprocessing`'s fork
server would not do, since only its own parent can reach it.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from types import FrameType
from typing import NoReturn

import seedbed.process.quiet_interrupt  # noqa: F401
from seedbed.process import fork_protocol


def run_forked(script_and_arguments: list[str]) -> NoReturn:
    """Has the server run the script. Where that cannot be, this process becomes a new one that runs it."""
    address = os.environ.pop(fork_protocol.ADDRESS_VARIABLE, None)
    results_address = os.environ.pop(fork_protocol.RESULTS_ADDRESS_VARIABLE, None)
    if results_address and os.path.basename(script_and_arguments[0]) in fork_protocol.RESULTS_SCRIPTS:
        address = results_address
    connection = _accepted_connection(address, script_and_arguments) if address else None
    if connection is None:
        os.execv(sys.executable, [sys.executable, "-P", *script_and_arguments])

    def pass_on(number: int, _frame: FrameType | None) -> None:
        with suppress(OSError):
            connection.send(bytes([number]))

    for number in fork_protocol.PASSED_SIGNALS:
        signal.signal(number, pass_on)
    answer = b""
    with suppress(OSError):
        answer = connection.recv(16)
    # No answer means that the fork's parent was killed, and the fork with it.
    exit_code = int(answer or -signal.SIGKILL)
    if exit_code < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-exit_code, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    os._exit(exit_code)  # It has written nothing, and Python's own ending would add a tenth to its time.


def _accepted_connection(address: str, script_and_arguments: list[str]) -> socket.socket | None:
    variables = {name: value for name, value in os.environ.items() if fork_protocol.is_set_for_each_job(name)}
    request = json.dumps([fork_protocol.inherited_state(), script_and_arguments, variables])
    connection = socket.socket(socket.AF_UNIX)
    with suppress(OSError):
        connection.connect(f"\0{address}")
        if fork_protocol.is_same_user(connection):
            connection.sendall(f"{request}\n".encode())
            if connection.recv(1) == fork_protocol.ACCEPTED:
                socket.send_fds(connection, [b"s"], [0, 1, 2])
                return connection
    connection.close()
    return None


if __name__ == "__main__":
    run_forked(sys.argv[1:])

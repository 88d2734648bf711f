"""Imports the modules in its arguments, and forks a process for each job that comes to the socket before them."""

import socket
import sys

import seedbed.process.quiet_start  # noqa: F401
from seedbed.process.fork_server import serve

if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])

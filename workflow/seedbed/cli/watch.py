"""`seedbed watch`."""

import socket
from argparse import Namespace
from contextlib import suppress

from seedbed.cli.earlier_code import plan_as_trained
from seedbed.cli.experiment import experiment_of
from seedbed.watch.page import LivePage
from seedbed.watch.server import HOST, PageServer


def live_page(arguments: Namespace) -> LivePage:
    """The page of the runs that the latest command trains, even if the code has been edited since."""
    return LivePage(lambda: plan_as_trained(experiment_of(arguments), partial=True), arguments.configfile)


def watch(arguments: Namespace) -> None:
    """Serves the page until Ctrl-C. It changes no file."""
    with PageServer(live_page(arguments), arguments.port) as server, suppress(KeyboardInterrupt):
        tunnel = f"ssh -N -L {server.port}:{HOST}:{server.port} {socket.gethostname()}"
        print(
            f"Open {server.url}\n"
            f"From another machine, first run there: {tunnel}\n"
            "Ctrl-C ends this, and training goes on.",
            flush=True,
        )
        server.serve_forever()

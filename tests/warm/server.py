"""Starts the fork server, and writes the stand-ins."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from seedbed.process.fork_server_start import ForkServer
from warm import stand_in

# With its heap in huge pages, the server forks in half the time.
HUGE_PAGES = {"PYTHONMALLOC": "malloc", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"}


@contextmanager
def serving() -> Iterator[Path]:
    """Gives the folder to put first on the PATH. The server imports the libraries once the first command comes."""
    with TemporaryDirectory(prefix="seedbed-warm-") as temporary:
        folder, server = Path(temporary), ForkServer()
        setup = {"inherited": stand_in.inherited()}
        with chdir(folder), patch.dict(os.environ, HUGE_PAGES):
            server.start([])
            setup["variables"] = dict(os.environ)
        (folder / stand_in.SETUP_FILE).write_text(json.dumps(setup))
        for program in ("snakemake", "seedbed", "env") if server.is_possible else ():
            command = shlex.join([sys.executable, "-P", stand_in.__file__, str(folder), program])
            (folder / program).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / program).chmod(0o755)
        try:
            yield folder
        finally:
            server.stop()

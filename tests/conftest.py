import gc
import multiprocessing.forkserver
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

from loaded_modules import forget_modules_in, record_libraries
from warm.server import serving
from warm.stand_in import path_without

# Has the folder of the stand-ins, so that xdist's workers share one server.
WARM_VARIABLE = "SEEDBED_TEST_WARM"

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A job never forks from a process that has run subprocess envs, but a test may. Its fork needs a server of its own.
os.register_at_fork(after_in_child=multiprocessing.forkserver._forkserver.__init__)
pytest.register_assert_rewrite("both_engines", "texts")


def pytest_configure(config):
    if WARM_VARIABLE not in os.environ:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[WARM_VARIABLE] = str(stack.enter_context(serving()))
    os.environ["PATH"] = f"{os.environ[WARM_VARIABLE]}{os.pathsep}{os.environ['PATH']}"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from walking the libraries, during their import and ever after."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
        record_libraries()


def pytest_collection_modifyitems(items):
    """The longest tests come first, so that no core is idle at the end."""
    items.sort(key=lambda item: item.get_closest_marker("cold") is None)


@pytest.fixture(autouse=True)
def own_working_directory(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    if request.node.get_closest_marker("snakemake"):
        monkeypatch.setenv("SEEDBED_TEST_IS_MARKED", "1")
    if request.node.get_closest_marker("cold"):
        monkeypatch.setenv("PATH", path_without(os.environ[WARM_VARIABLE]))
    with patch.dict(os.environ):  # A step that runs in this process sets variables for good.
        yield
    # Another test may have a module of the same name beside its config.
    forget_modules_in(tmp_path)


@pytest.fixture(scope="session")
def real_logs():
    """Logs of public projects, which are not part of this repository."""
    if "SEEDBED_TEST_LOGS" not in os.environ:
        pytest.skip("SEEDBED_TEST_LOGS is not set")
    return Path(os.environ["SEEDBED_TEST_LOGS"])

import os
import signal
import sys
from pathlib import Path

import pytest

from loaded_modules import forget_modules_in

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("both_engines")


@pytest.fixture(autouse=True)
def own_working_directory(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    if request.node.get_closest_marker("snakemake"):
        monkeypatch.setenv("SEEDBED_TEST_IS_MARKED", "1")
    yield
    # Another test may have a module of the same name beside its config.
    forget_modules_in(tmp_path)


@pytest.fixture(scope="session")
def real_logs():
    """Logs of public projects, which are not part of this repository."""
    if "SEEDBED_TEST_LOGS" not in os.environ:
        pytest.skip("SEEDBED_TEST_LOGS is not set")
    return Path(os.environ["SEEDBED_TEST_LOGS"])

"""The tests' own warm starts. If these broke, the other tests would only be slow, or check less than they seem to."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from seedbed.bundle import script_command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="commands are forked only on Linux")

PROBE = """
import json, os, sys
import numpy as np

is_warm = "torch" in sys.modules
print(json.dumps([is_warm, sys.argv[1:], os.getcwd(), os.environ.get("MINE"), input(), np.random.random()]))
sys.exit(3)
"""


def probe(**options):
    Path("probe.py").write_text(PROBE)
    command = [*script_command("train")[:-1], "probe.py", "a b"]
    ran = subprocess.run(command, input="typed\n", stdout=subprocess.PIPE, text=True, **options)
    assert ran.returncode == 3
    return json.loads(ran.stdout)


def test_a_warm_script_has_all_that_its_caller_gave_it_and_its_own_random_numbers():
    *first, first_number = probe(env=os.environ | {"MINE": "1"})
    *second, second_number = probe()
    assert first == [True, ["a b"], os.getcwd(), "1", "typed"]
    assert second == [True, ["a b"], os.getcwd(), None, "typed"] and first_number != second_number


def test_what_a_fork_could_not_be_starts_cold():
    for options in (
        {"start_new_session": True},
        {"env": os.environ | {"NUMBA_CACHE_DIR": "cache"}},
        {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**9, 10**9))},
    ):
        assert probe(**options)[0] is False


@pytest.mark.cold
def test_a_marked_test_starts_cold():
    assert probe()[0] is False

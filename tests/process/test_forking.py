"""A forked job must be hard to tell from one in a new process."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from helpers import ON_POLICY, TINY, Project, timeless
from seedbed.bundle import fork_client_command
from seedbed.process.fork_protocol import ADDRESS_VARIABLE, RESULTS_ADDRESS_VARIABLE
from seedbed.process.fork_server_start import ForkServer

pytestmark = [pytest.mark.cold, pytest.mark.skipif(sys.platform != "linux", reason="jobs are forked only on Linux")]
# It stands for the libraries. No job imports it itself.
PRELOADED = "colorsys"
IS_FORKED = f"print({PRELOADED!r} in sys.modules)"


@pytest.fixture
def server(monkeypatch):
    """Gives the function that starts it."""
    monkeypatch.setenv(ADDRESS_VARIABLE, "")
    made = ForkServer()

    def start_server(*modules):
        made.start([PRELOADED, *modules])
        return made

    yield start_server
    made.stop()


def start(code, *arguments, **options):
    script = Path(f"job{len(list(Path().glob('job*.py')))}.py")
    script.write_text("import os, signal, sys\nif __name__ == '__main__':\n" + textwrap.indent(code, "    "))
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
    return subprocess.Popen(fork_client_command([str(script), *arguments]), **options)


def run(code, *arguments, given="", **options):
    process = start(code, *arguments, **options)
    return process.communicate(given, timeout=60)[0], process.returncode


def test_a_fork_has_its_jobs_arguments_streams_and_variables_and_nothing_of_the_job_before(server):
    server()
    constant = f"sys.modules[{PRELOADED!r}].ONE_THIRD"
    assert run(f"{constant} = 0; os.environ['LEFT'] = '1'") == ("", 0)
    code = f"print(sys.argv[1:], input(), os.environ['TMPDIR'], 'LEFT' in os.environ, {constant}); sys.exit(3)"
    found = run(code, "a b", "é", given="typed\n", env=os.environ | {"TMPDIR": "/elsewhere"})
    assert found == (f"['a b', 'é'] typed /elsewhere False {1 / 3}\n", 3)


def test_the_scripts_of_results_go_to_their_own_server_if_there_is_one(server, monkeypatch):
    def preloaded(script):
        Path(script).write_text("import sys; print(*sorted({'colorsys', 'netrc'} & set(sys.modules)))")
        return subprocess.check_output(fork_client_command([script]), text=True, timeout=60).strip()

    monkeypatch.setenv(RESULTS_ADDRESS_VARIABLE, "")
    server()
    assert preloaded("plot.py") == "colorsys"
    second = ForkServer(RESULTS_ADDRESS_VARIABLE)
    second.start(["netrc"])
    assert (preloaded("plot.py"), preloaded("train.py")) == ("netrc", "colorsys")
    second.stop()


def test_a_job_ends_as_python_would_end_it(server):
    server()
    assert run(IS_FORKED) == ("True\n", 0)
    Path("own.py").write_text("never_closed = open('notes.txt', 'w')\nnever_closed.write('kept')")
    assert run("sys.path.insert(0, '.'); import own") == ("", 0) and Path("notes.txt").read_text() == "kept"
    assert run("import atexit; atexit.register(print, 'bye', end='')") == ("bye", 0)
    assert run("sys.exit('a message')") == ("a message\n", 1)
    assert run("os.kill(os.getpid(), signal.SIGKILL)") == ("", -signal.SIGKILL)
    output, exit_code = run("1 / 0")
    assert output.endswith("ZeroDivisionError: division by zero\n") and exit_code == 1


def test_a_job_in_other_surroundings_or_without_a_server_gets_a_new_process(server):
    running = server()
    assert run(IS_FORKED) == ("True\n", 0)
    assert run(IS_FORKED, env=os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}) == ("False\n", 0)
    assert run(IS_FORKED, umask=0o071) == ("False\n", 0)
    running.stop()
    assert run(IS_FORKED) == ("False\n", 0)


@pytest.mark.parametrize("case", ["missing", "beside the config", "a checkout"])
def test_the_server_takes_no_job_if_a_library_is_missing_or_may_be_the_users(server, case, monkeypatch):
    Path("checkout").mkdir()
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path("checkout").absolute()), *sys.path]))
    if case != "missing":
        Path("checkout/netrc.py" if case == "a checkout" else "netrc.py").touch()
    server("no_such_library" if case == "missing" else "netrc")
    assert run(IS_FORKED) == ("False\n", 0)


def test_ctrl_c_does_not_reach_a_server_that_is_still_starting(server, capfd):
    server()._process.send_signal(signal.SIGINT)
    assert run(IS_FORKED) == ("True\n", 0) and capfd.readouterr().err == ""
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


COUNTS_SIGNALS = """seen = []
signal.signal(signal.SIGTERM, lambda *_: seen.append(1))
print(os.getpid(), os.getppid(), flush=True)
input()
print(len(seen))"""


@pytest.mark.parametrize("to_all", [False, True])
def test_a_signal_reaches_the_fork_once(server, to_all):
    server()
    client = start(COUNTS_SIGNALS)
    fork, monitor = map(int, client.stdout.readline().split())
    assert fork != client.pid
    # A signal to the process group reaches all three.
    for pid in [fork, monitor, client.pid] if to_all else [client.pid]:
        os.kill(pid, signal.SIGTERM)
        time.sleep(0.3)
    assert client.communicate("\n", timeout=60)[0] == "1\n"


def test_a_fork_outlives_the_server_but_not_its_client(server):
    running = server()
    lasting, doomed = start(COUNTS_SIGNALS), start(COUNTS_SIGNALS)
    _, fork = (psutil.Process(int(client.stdout.readline().split()[0])) for client in (lasting, doomed))
    running.stop()
    doomed.kill()
    # Its input is still open here: `communicate` closes it, and that would end the fork too.
    assert fork.pid != doomed.pid and not psutil.wait_procs([fork], 30)[1]
    assert doomed.communicate(timeout=60)[0] == ""
    assert (lasting.communicate("\n", timeout=60)[0], lasting.returncode) == ("0\n", 0)


NOTER = """
import json, sys
from stable_baselines3.common.callbacks import BaseCallback

started = []


class Noter(BaseCallback):
    def __init__(self, name):
        super().__init__()
        started.append(name)
        self.name = name

    def _on_step(self):
        with open(f"{self.name}.json", "w") as file:
            json.dump({"started": started, "forked": sys.modules["seedbed.process.script"]._is_forked}, file)
        return True
"""


@pytest.mark.snakemake
@pytest.mark.slow
def test_forked_runs_are_apart_and_have_the_bits_of_new_processes():
    agent = {"algo": "ppo", "params": ON_POLICY, "callbacks": [{"noter.Noter": {"name": "{agent}"}}]}
    agents = {"plain": agent, "fast": agent | {"engine": "fast"}, "threads": agent | {"torch_threads": 2}}
    found = {}
    for switch in ("1", "0"):
        project = Project(switch, TINY | {"steps": 64, "agents": agents, "precheck": switch == "1"})
        (project.folder / "noter.py").write_text(NOTER)
        # `--jobs` is no sign of a cluster.
        project.tables("--jobs", "2", env=os.environ | {"SEEDBED_FORK": switch})
        for name in agents:
            note = json.loads((project.folder / f"{name}.json").read_text())
            assert note == {"started": [name], "forked": switch == "1" and name != "threads"}
        weights = [project.record(f"CartPole-v1/{name}/seed-0")["weights_sha256"] for name in agents]
        found[switch] = weights, timeless(project.results / "tables/scores.csv")
    assert found["1"] == found["0"]

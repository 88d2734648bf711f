"""`seedbed watch` as its user meets it: over HTTP, and in a browser while a study trains."""

import signal
import socket
import subprocess
import threading
from argparse import Namespace
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
import yaml
from selenium.webdriver import ActionChains

from browsers import Browser, chromium
from helpers import ON_POLICY, TINY, Project, files_of
from seedbed.cli.watch import live_page
from seedbed.errors import UserError
from seedbed.watch.server import PageServer

SECRET = "k3y-0f-m1ne"
GATES = '''
import os, time
from stable_baselines3.common.callbacks import BaseCallback

class Gates(BaseCallback):
    """Waits at steps 100 and 170 for a file of that name. One that is `brittle` fails at the first."""

    def __init__(self, folder, brittle=False):
        super().__init__()
        self.folder, self.brittle = folder, brittle

    def _on_step(self):
        if self.num_timesteps in (100, 170):
            while not os.path.exists(f"{self.folder}/{self.num_timesteps}"):
                time.sleep(0.05)
            if self.brittle and not os.path.exists(f"{self.folder}/repaired"):
                raise RuntimeError("the <b>pole</b> snapped")
        return True
'''


def test_only_the_reports_files_are_served_and_only_with_the_token(tmp_path):
    config = TINY | {"envs": {"env": {"id": "CartPole-v1", "kwargs": {"api_key": SECRET}}}}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    page = live_page(Namespace(configfile=[Path("config.yaml")], config=[]))
    results = page.study.plan.layout.folder
    files = {
        "tables/scores.csv": "env,agent",
        "config.resolved.yaml": page.study.plan.resolved_config,
        "runs/env/ppo/seed-0/run.json": f'{{"format": 2, "warnings": ["it had {SECRET}"]}}',
        "logs/train.log": SECRET,
        ".work/jobs/job.json": SECRET,
    }
    for name, text in files.items():
        (results / name).parent.mkdir(parents=True, exist_ok=True)
        (results / name).write_text(text)
    (results / "tables/link.csv").symlink_to(tmp_path / "config.yaml")
    (results / "live").symlink_to(tmp_path)
    (results / "plots").symlink_to(results / "logs")
    before = files_of(tmp_path)

    def get(path):
        with closing(HTTPConnection(*server.server_address)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.getheader("Referrer-Policy") == "no-referrer"
            return response.status, response.read().decode()

    with PageServer(page, 0) as server, ExitStack() as stack:
        threading.Thread(target=server.serve_forever).start()
        stack.callback(server.shutdown)
        assert server.server_address[0] == "127.0.0.1"
        for path in ("/", "/state", "/tables/scores.csv", server.prefix[:-2] + "/state", "/%C3%A9" * 9):
            assert get(path)[0] == 404
        assert "1 pending" in get(f"{server.prefix}state")[1]
        assert get(f"{server.prefix}tables/scores.csv") == (200, "env,agent")
        for name in ("config.resolved.yaml", "runs/env/ppo/seed-0/run.json"):
            status, text = get(server.prefix + name)
            assert status == 200 and "***" in text and SECRET not in text
        for name in (
            *("logs/train.log", ".work/jobs/job.json", "live/config.yaml", "tables/link.csv", "plots/train.log"),
            *("../../config.yaml", "tables/../../../config.yaml", "tables/%2e%2e%2flogs/train.log", "tables/%00"),
            *(
                "tables/../config.resolved.yaml",
                f"{tmp_path}/config.yaml",
                "tables/",
                "charts-1",
                "tables/" + "x" * 300,
            ),
        ):
            assert get(server.prefix + name)[0] == 404, name
        with pytest.raises(UserError, match=f"--port {server.port}: cannot be used .Address already in use"):
            PageServer(page, server.port)
    assert files_of(tmp_path) == before


@pytest.mark.snakemake
def test_the_page_follows_a_study_and_ends_as_its_report(tmp_path):
    gates = tmp_path / "gates"
    gates.mkdir()
    agents = {
        name: {"algo": "ppo", "params": ON_POLICY, "callbacks": [{"gates.Gates": {"folder": str(gates)} | more}]}
        for name, more in (("steady", {}), ("brittle", {"brittle": True}))
    }
    project = Project(tmp_path / "project", TINY | {"agents": agents})
    (project.folder / "gates.py").write_text(GATES)

    with ExitStack() as stack:

        def start(*command):
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            process = stack.enter_context(subprocess.Popen(command, cwd=project.folder, **options))
            stack.callback(process.send_signal, signal.SIGINT)
            return process

        def lines():
            return browser.js("(byId('chart').data ?? []).filter((trace) => trace.text).map((trace) => trace.x)")

        def says(selector, text):
            return browser.until(lambda: text in " ".join(" ".join(browser.texts(selector)).split()))

        browser = Browser(chromium, tmp_path)
        stack.callback(browser.driver.quit)
        watch = start("seedbed", "watch")
        url = watch.stdout.readline().split()[-1]
        assert watch.stdout.readline().endswith(f" {socket.gethostname()}\n")
        browser.driver.get(url)
        says("#live-summary", "No command is running: 2 pending.")
        says("#chart-note", "No run on this env has logged a curve yet.")
        browser.js("window.isFirstLoad = true")

        snakemake = start("snakemake", "--cores", "2")
        stack.callback(lambda: [(gates / step).touch() for step in ("100", "170")])
        browser.until(lambda: lines() == [[0, 64], [0, 64]])
        says("#live-summary", "2 running")
        browser.click("#legend input[value=brittle]")
        browser.until(lambda: len(lines()) == 1)
        ActionChains(browser.driver).drag_and_drop_by_offset(browser.find("#chart .nsewdrag"), 150, 80).perform()
        browser.until(lambda: browser.js("byId('chart').layout.xaxis.autorange") is False)
        zoom = browser.js("byId('chart').layout.xaxis.range")

        (gates / "100").touch()
        browser.until(lambda: lines() == [[0, 64, 128]])
        says("#live-failures", "CartPole-v1/brittle/seed-0: RuntimeError: the <b>pole</b> snapped")
        assert browser.js("byId('chart').layout.xaxis.range") == zoom and zoom[0] > 20
        browser.click(".open-run[data-agent=steady]")
        browser.until(lambda: browser.js("byId('run-chart').data?.at(-1).x") == [0, 64, 128])
        assert browser.texts(".verdict, .scoreboard") == []

        (gates / "170").touch()
        browser.until(lambda: browser.js("byId('run-chart').data.at(-1).x") == [0, 64, 128, 192])
        browser.click("#run header button")
        output = snakemake.communicate()[0]
        assert snakemake.returncode, output
        says("#live-summary", "No command is running: 1 finished, 1 failed.")
        assert browser.js("[window.isFirstLoad, faults]") == [True, []]

        (gates / "repaired").touch()
        project.carry_out(draw=True)
        says("#answer", "steady")
        assert browser.driver.title == "tiny"
        browser.until(lambda: lines() == [[0, 64, 128, 192]])
        watch.send_signal(signal.SIGINT)
        assert watch.communicate()[0] == "Ctrl-C ends this, and training goes on.\n" and watch.returncode == 0

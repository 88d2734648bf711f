"""Tries each env and agent in another process, since the process that parses the Snakefile imports no torch."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedbed.bundle import bundled
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.files import read_json_or, write_file, write_json
from seedbed.pipeline.job import heavy_imports
from seedbed.pipeline.plan import Plan
from seedbed.store.fingerprint import digest


def precheck(plan: Plan) -> None:
    """What has passed is noted in the store, and is not tried again."""
    passed = plan.experiment.store / "checked"
    checks = {key: check for key, check in _checks(plan).items() if not (passed / key).exists()}
    if not checks:
        return
    with tempfile.TemporaryDirectory() as folder:
        request, answer = Path(folder, "checks.json"), Path(folder, "failure.json")
        write_json(request, list(checks.values()))
        command = [sys.executable, "-P", str(bundled("workflow/scripts/precheck.py")), str(request), str(answer)]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        failure = read_json_or(answer, None)
    if failure or ran.returncode:
        crash = f"building the envs and agents ended with code {ran.returncode}.\n{ran.stderr[-2000:]}"
        raise UserError(f"{plan.experiment.source}: {failure or crash}")
    for key in checks:
        write_file(passed / key, b"")


def _checks(plan: Plan) -> dict[str, dict[str, Any]]:
    checks, seen = {}, set()
    for run in plan.trained:
        assert run.spec is not None and run.pairing is not None
        if (run.env, run.agent) in seen and run.spec.init_from is None:
            continue
        seen.add((run.env, run.agent))
        check = {
            "spec": replace(run.spec, seed=0, steps=None).to_dict(),
            "writers": run.pairing.settings.writers,
            "tests": {name: test.kwargs for name, test in run.pairing.env.tests.items()},
        }
        checks[digest(check)] = check | {"env": f"envs.{run.env}", "agent": f"{run.pairing.place}: on {run.env}"}
    for game in {game["name"]: game for game in plan.games.values()}.values():
        checks[digest(game)] = {"game": game}
    return checks


def run_checks(request: Path, answer: Path) -> None:
    with heavy_imports():
        from seedbed.training.precheck import check_agent, check_env, describe_failure

    for check in json.loads(request.read_bytes()):
        place = check.get("env") or f"games.{check['game']['name']}"
        try:
            if "game" in check:
                from seedbed.selfplay.precheck import check_game

                check_game(check["game"])
            else:
                spec = RunSpec(**check["spec"])
                check_env(spec, check["tests"])
                place = check["agent"]
                check_agent(spec, check["writers"])
        except Exception as error:
            write_json(answer, f"{place}: {describe_failure(error)}")
            return

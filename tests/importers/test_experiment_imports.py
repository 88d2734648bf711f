"""An import of another Seedbed experiment keeps its settings and its models."""

import base64
import gzip
import json
import re
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import seedbed
from helpers import TINY, Project, files_of, report_on
from loaded_modules import forget_modules_in
from seedbed.cli.archive import archive
from seedbed.cli.main import build_parser
from seedbed.errors import UserError
from seedbed.reporting.text.methods import methods
from seedbed.reporting.text.settings import settings_tables
from seedbed.results.findings import load_findings
from seedbed.results.layout import Layout
from seedbed.stats.runs.comparability import MismatchCause

SECRET, REPEATED = "sk-4f9a77c1d2e3b5", "tk-90be12aa34cc56"
SLOPE = """
import gymnasium as gym
import numpy as np

class Slope(gym.Env):
    observation_space = gym.spaces.Box(0, 9, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, **unused):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(0, 9, 1).astype(np.float32), {}

    def step(self, action):
        return self.reset()[0], 7.0, True, False, {}
"""
METHOD = """
from stable_baselines3 import A2C

class Ours(A2C):
    def __init__(self, policy, env, gamma={}, **kwargs):
        super().__init__(policy, env, gamma=gamma, **kwargs)
"""
A2C = {"algo": "a2c", "params": {"n_steps": 4, "gamma": 0.875, "policy_kwargs": {"net_arch": [2]}}}
SMALL = TINY | {"steps": 16, "evaluation": {"every": 8, "episodes": 1, "final_episodes": 3}, "agents": {"a2c": A2C}}


def importing(folder, source, **entry):
    config = {"name": folder, "analysis": {"tags": [], "formats": ["png"]}}
    return Project(folder, config | {"imports": [{"results": str(source)} | entry]})


def unpacked_archive(project, name, *flags):
    with chdir(project.folder):
        archive(build_parser().parse_args(["archive", "-o", f"../{name}.zip", *flags]))
    shutil.unpack_archive(f"{name}.zip")
    return Path(name).absolute()


def behaviour(folder, *run):
    model, env = seedbed.load(folder).model(*run)
    weights = [value.tolist() for value in model.policy.state_dict().values()]
    env.reset()
    return weights, env.normalize_obs(np.ones((1, 1))).item(), env.step([0])[1].item()


def everything_in(*files):
    """Their bytes, with what a report or a model has packed."""
    parts = []
    for file in filter(Path.is_file, files):
        content = zipfile.ZipFile(file).read("data") if file.suffix == ".zip" else file.read_bytes()
        packed = re.findall(rb"H4sI[\w+/=]+", content)
        parts += [content, *(gzip.decompress(base64.b64decode(each)) for each in packed)]
    return b"".join(parts).decode(errors="replace")


def test_settings_and_models_outlive_their_source_and_its_secrets_stay_out():
    env = {"entry_point": "slopes.Slope", "kwargs": {"api_key": SECRET, "note": f"see {REPEATED}"}}
    other = {"entry_point": "slopes.Slope", "kwargs": {"token": REPEATED}}
    agents = {"a2c": A2C | {"normalize": True, "save_every": 8}}
    first = Project("first", SMALL | {"envs": {"slope": env, "other": other}, "agents": agents})
    (first.folder / "slopes.py").write_text(SLOPE)
    first.carry_out()
    with chdir(first.folder):
        expected = behaviour(first.results, "slope", "a2c")
    second = importing("second", first.results, envs=["slope"], env="hill", agent="old")
    second.carry_out()
    shutil.rmtree(first.folder)
    forget_modules_in(first.folder)
    assert behaviour(second.results, "hill", "old") == expected
    before = files_of(second.results / "runs")
    with pytest.raises(UserError, match=r"imports\.0\.results"):
        second.carry_out()
    assert files_of(second.results / "runs") == before

    third = importing("third", second.results)
    third.carry_out(draw=True)
    findings = load_findings(Layout(third.results), False)
    [table] = settings_tables(findings)
    assert {row.key: row.texts for row in table.rows}["params.gamma"] == ("0.875",)
    text = methods(findings)
    assert "imported from the experiment tiny" in text and "0.875" in text and "over 3 deterministic episodes" in text
    assert "existing logs" not in text
    report = everything_in(third.results / "report.html")
    assert "Imported from tiny" in report and "slopes.Slope" in report
    assert SECRET not in report and REPEATED not in report

    whole, bare = unpacked_archive(third, "whole", "--models"), unpacked_archive(third, "bare")
    shutil.rmtree(second.folder)
    assert behaviour(third.results, "hill", "old") == expected
    assert seedbed.load(third.results).saved_steps("hill", "old") == [8, 16]
    for folder in (whole, bare):
        packed = everything_in(*folder.rglob("*"))
        assert SECRET not in packed and REPEATED not in packed and "SEEDBED_API_KEY" in packed
        assert str(Path.cwd()) not in packed and not list(folder.rglob("replaced"))
    assert len(list(whole.rglob("model.zip"))) == 1 and not list(bare.rglob("*.zip"))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SEEDBED_API_KEY", "SEEDBED_NOTE"):
            patch.setenv(name, "the reader's")
        assert behaviour(whole / "results/third", "hill", "old") == expected

    results, findings = report_on({"imports": [{"results": str(bare / "results/third")}]})
    assert findings.provenance.specs["hill", "old"][0].params["gamma"] == 0.875
    with pytest.raises(UserError, match="came without its models"):
        results.model("hill", "old")


def test_an_earlier_import_gains_its_models_and_keeps_them_when_the_source_loses_them():
    report_on(SMALL | {"name": "first"})
    config = {"imports": [{"results": "results/first"}]}
    theirs, own = (Path(f"results/{name}/runs/CartPole-v1/a2c/seed-0") for name in ("first", "imported"))
    with pytest.MonkeyPatch.context() as earlier:
        earlier.setattr("seedbed.importers.steps.originals.with_original", lambda record, *_: (record, []))
        earlier.setattr("seedbed.plan.jobs.WORK_VERSION", 15)
        results, _ = report_on(config)
    with pytest.raises(UserError, match="imported as logs"):
        results.model("CartPole-v1", "a2c")
    report_on(config)
    model = (theirs / "model.zip").read_bytes()
    assert (own / "model.zip").read_bytes() == model

    (theirs / "model.zip").unlink()
    (theirs / "scalars.csv").touch()
    report_on(config)
    assert (own / "model.zip").read_bytes() == model and not Path("results/imported/replaced").exists()

    record = json.loads((theirs / "run.json").read_text())
    (theirs / "run.json").write_text(json.dumps(record | {"files": ["../../../../config.resolved.yaml"]}))
    _, findings = report_on(config | {"name": "careful"})
    assert any("lies outside its folder" in text for text in findings.warnings)


def test_an_import_compares_only_on_the_same_env_and_if_it_has_updated():
    idle = {"algo": "dqn", "params": {"learning_starts": 100, "buffer_size": 100}}
    light = A2C | {"env_kwargs": {"sutton_barto_reward": True}}
    report_on(
        SMALL
        | {
            "name": "first",
            "agents": {"same": A2C, "light": light, "idle": idle, "random": {"algo": "fixed", "policy": "random"}},
        }
    )
    _, findings = report_on(SMALL | {"imports": [{"results": "results/first"}]})

    def cause(*pair):
        found = findings.sets.mismatch("CartPole-v1", *pair)
        return found and (found.cause, found.agent)

    assert cause("a2c", "light") == (MismatchCause.OTHER_ENV, "light")
    assert cause("a2c", "idle") == (MismatchCause.NEVER_UPDATED, "idle")
    assert cause("a2c", "same") is cause("a2c", "random") is cause("same", "light") is None
    assert "another environment" in methods(findings) and "random is a fixed policy" in methods(findings)

    renamed = {"results": "results/first", "agents": ["same"], "tags": {"train/*": "loss/*"}}
    _, findings = report_on(SMALL | {"imports": [renamed]})
    assert cause("a2c", "same") is None


def test_a_subclass_has_the_defaults_of_its_own_code_whatever_the_importing_project_has():
    first = Project("first", SMALL | {"agents": {"ours": {"algo": "imported_method.Ours"}}})
    (first.folder / "imported_method.py").write_text(METHOD.format(0.625))
    first.carry_out()
    second = importing("second", first.results)
    (second.folder / "imported_method.py").write_text(METHOD.format(0.375))
    second.carry_out()
    with chdir(second.folder):
        findings = load_findings(Layout(second.results), False)
        [table], text = settings_tables(findings), methods(findings)
    assert {row.key: row.texts for row in table.rows}["params.gamma"] == ("0.625",)
    assert "a subclass of A2C" in text and "0.625" in text

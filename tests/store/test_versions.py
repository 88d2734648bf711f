"""What pyproject.toml declares is what the source imports, and what the tests run on."""

import ast
import json
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from helpers import ON_POLICY, ROOT, TINY, Project

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOWEST = ROOT / "envs/lowest.txt"


def by_name(lines):
    requirements = [Requirement(line) for line in lines if line and not line.startswith("#")]
    return {canonicalize_name(requirement.name): requirement.specifier for requirement in requirements}


def bounds(specifiers, operator):
    """Each package's version behind the operator, or None."""
    return {
        name: next((Version(part.version) for part in specifier if part.operator == operator), None)
        for name, specifier in specifiers.items()
    }


def pins(file):
    return bounds(by_name(file.read_text().splitlines()), "==")


CORE = by_name(PROJECT["dependencies"])
EXTRAS = by_name(line for name, lines in PROJECT["optional-dependencies"].items() if name != "dev" for line in lines)
LOCKED = pins(ROOT / "envs/requirements.lock")


def imported_modules(file):
    """The top-level ones, also of imports inside functions."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    modules = {module for file in (ROOT / "workflow").rglob("*.py") for module in imported_modules(file)}
    modules -= {*(folder.name for folder in (ROOT / "workflow").iterdir()), *sys.stdlib_module_names}
    distributions = packages_distributions()
    providers = {module: set(map(canonicalize_name, distributions.get(module, []))) for module in modules}
    not_in_core = {module for module, names in providers.items() if not names & CORE.keys()}
    assert not_in_core == {"ale_py", "av", "mlflow", "onnx", "onnxruntime", "optuna", "wandb"}
    assert all(providers[module] & EXTRAS.keys() for module in not_in_core)


def test_each_lower_bound_is_a_version_that_is_tested():
    assert bounds(CORE, ">=") == pins(LOWEST)
    assert bounds(EXTRAS, ">=") == {name: LOCKED[name] for name in EXTRAS}


def test_the_lock_lies_within_the_bounds():
    assert [name for name, specifier in (CORE | EXTRAS).items() if LOCKED[name] not in specifier] == []


def test_snakemake_and_its_plugins_stay_at_the_tested_major_version():
    declared = {name: specifier for name, specifier in (CORE | EXTRAS).items() if name.startswith("snakemake")}
    assert bounds(declared, "<") == {name: Version(str(LOCKED[name].major + 1)) for name in declared}


def test_the_snakefiles_ask_for_the_declared_snakemake():
    texts = [file.read_text() for file in [ROOT / "Snakefile", *(ROOT / "workflow/rules").glob("*.smk")]]
    asked = {Version(version) for text in texts for version in re.findall(r'min_version\("(.+)"\)', text)}
    assert asked == {bounds(CORE, ">=")["snakemake"]}


def lowest_environment(folder):
    """The `python` of a new venv. pip installs only the pins that differ from this environment's, and so not torch."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    borrowed = [entry for entry in sys.path if Path(entry).name == Path(sysconfig.get_path("purelib")).name]
    (packages / "borrowed.pth").write_text("\n".join([str(ROOT / "workflow"), *borrowed]))
    python = folder / "bin/python"
    install = ["-m", "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:", "--requirement", LOWEST]
    subprocess.run([python, *install], check=True)
    return python


STUDY = TINY | {
    "seeds": 2,
    "agents": {"ppo": {"params": ON_POLICY}, "fast": {"algo": "ppo", "engine": "fast", "params": ON_POLICY}},
    "imports": [{"path": "old/{seed}.csv", "env": "CartPole-v1", "agent": "old"}],
    "analysis": {"tags": ["eval/mean_reward"], "formats": ["png"], "labels": {"fast": {"tex": r"$\pi$"}}},
    "paper": {
        "venue": "icml",
        "figures": {"curves": {"kind": "curves"}, "scores": {"kind": "scores"}},
        "tables": {"main": {}},
    },
}
PRINT_VERSIONS = (
    "import json, sys; from importlib.metadata import version; print(json.dumps(list(map(version, sys.argv[1:]))))"
)


@pytest.mark.snakemake
@pytest.mark.skipif(not os.environ.get("SEEDBED_TEST_LOWEST"), reason="SEEDBED_TEST_LOWEST is not set")
@pytest.mark.slow
def test_a_study_runs_on_the_lowest_allowed_versions(tmp_path, monkeypatch):
    assert pins(LOWEST)["torch"] == LOCKED["torch"], "another torch is a download of several GB"
    python = lowest_environment(tmp_path / "lowest")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or each job would compile its imports again.
    project = Project("study", STUDY)
    installed = json.loads(project.run(python, "-c", PRINT_VERSIONS, *pins(LOWEST)))
    assert [Version(Version(version).public) for version in installed] == list(pins(LOWEST).values())

    (project.folder / "old").mkdir()
    for seed, score in enumerate([12.5, 31.5]):
        text = f"Coût\nstep,eval/mean_reward\n0,1\n192,{score}\n"
        (project.folder / f"old/{seed}.csv").write_bytes(text.encode("cp1252"))
    project.run(python, "-m", "snakemake")

    scores = project.table("scores").groupby("agent")["score"]
    assert scores.count().to_dict() == {"ppo": 2, "fast": 2, "old": 2}
    assert scores.mean()["old"] == 22
    for agent in ("ppo", "fast"):
        record = project.record(f"CartPole-v1/{agent}/seed-0")
        assert (record["steps"], Version(record["versions"]["numpy"])) == (192, pins(LOWEST)["numpy"])
    for figure in ("curves", "scores"):
        assert (project.results / f"paper/{figure}.pdf").read_bytes().startswith(b"%PDF")
    assert r"\textbf{22}" in (project.results / "paper/main.tex").read_text()

"""Installs Seedbed outside the checkout. The new environment borrows its dependencies from this one."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, TINY


def run(*command, **options):
    ran = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def left_out(folder, names):
    patterns = [".*", "__pycache__", *(["results", "tests", "docs"] if Path(folder) == ROOT else [])]
    return shutil.ignore_patterns(*patterns)(folder, names)


@pytest.mark.snakemake
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_snakemake_work_from_an_installed_package(source, tmp_path):
    shutil.copytree(ROOT, "copy", ignore=left_out)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "copy")
        [target] = Path("dist").glob("*.whl")
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "x"],
        ):
            run("git", "-C", "copy", *command)
        target = f"git+file://{tmp_path}/copy"
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    # A path in a .pth file does not bring that folder's own .pth files, so the editable install stays out.
    [packages] = Path("env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run("env/bin/python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", target)
    shutil.rmtree("copy")

    python = tmp_path / "env/bin/python"
    assert run(python, "-c", "import seedbed; print(seedbed.workflow_file())").startswith(str(tmp_path / "env"))
    run("env/bin/seedbed", "init", "x", "--helper")
    run(python, "-c", "import seedbed_run", cwd="x")
    assert Path("x/config.yaml").read_text() == (ROOT / "config.yaml").read_text()
    Path("x/config.yaml").write_text(yaml.safe_dump(TINY))
    run(python, "-m", "snakemake", cwd="x", env=os.environ | {"PATH": "/usr/bin:/bin"})
    assert "ppo has a mean score of" in Path("x/results/tiny/report.html").read_text()

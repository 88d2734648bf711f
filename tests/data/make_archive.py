"""Stores an experiment with the installed Seedbed, for later releases: `python make_archive.py study OUT.tar.xz`.

The archives of `study/` and `features/` hold the experiments `finished` and `paused`, and under `unbroken/` the weights
that each paused run ends with when nothing kills it. The others hold finished experiments.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

PAUSED = ["--config", "name=paused", "seeds=[1]"]
LEFT_OUT = {".snakemake", "__pycache__", "report.html", "plots", "previews", "config.schema.json", "spared"}


def new_project(name, folder):
    shutil.copytree(Path(__file__).with_name(name), folder)
    subprocess.run(["seedbed", "init", folder], check=True)
    return folder


def run_study(project):
    unbroken = new_project("study", project.with_name("unbroken"))
    subprocess.run(["snakemake"], cwd=project, check=True)
    subprocess.run(["snakemake", *PAUSED], cwd=project, env=os.environ | {"KILL": "1"})
    subprocess.run(["snakemake", *PAUSED], cwd=unbroken, check=True)
    for model in unbroken.glob("results/.store/*/model.zip"):
        zipfile.ZipFile(model).extract("policy.pth", project / "unbroken" / model.parent.name)


def run_features(project):
    subprocess.run(["snakemake"], cwd=project, check=True)
    with (project / "hills.py").open("a") as module:
        module.write("\n\ndef added_later():\n    return 1\n")
    subprocess.run(["seedbed", "accept"], cwd=project, check=True)
    subprocess.run(["snakemake"], cwd=project, check=True)
    unbroken = shutil.copytree(project, project.with_name("unbroken"), symlinks=True)
    paused = ["--config", "name=paused", "steps=160"]
    subprocess.run(["snakemake", *paused], cwd=project, env=os.environ | {"KILL": "1"})
    subprocess.run(["snakemake", *paused], cwd=unbroken, check=True)
    for model in unbroken.glob("results/.store/*/model.zip"):
        if not (project / model.relative_to(unbroken)).exists():
            zipfile.ZipFile(model).extract("policy.pth", project / "unbroken" / model.parent.name)


def run_faults(project):
    subprocess.run(["snakemake"], cwd=project, env=os.environ | {"KILL": "1"})
    subprocess.run(["snakemake"], cwd=project, check=True)


def run_routes(project):
    subprocess.run(["snakemake"], cwd=project, check=True)


def run_defaults(project):
    for config in ("config.yaml", "wrong.yaml"):
        subprocess.run(["snakemake", "--configfile", config], cwd=project, check=True)


def main(name, archive):
    with tempfile.TemporaryDirectory() as scratch:
        project = new_project(name, Path(scratch, name))
        globals()[f"run_{name}"](project)
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(project.iterdir()):
                packed.add(path, path.name, filter=lambda entry: None if Path(entry.name).name in LEFT_OUT else entry)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Stores `study/` with the Seedbed that is installed, for later releases to open: `python make_archive.py OUT.tar.xz`.

The archive holds the experiments `finished` and `paused`, and under `unbroken/` the weights that each paused run
ends with when nothing kills it.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

STUDY = Path(__file__).with_name("study")
PAUSED = ["--config", "name=paused", "seeds=[1]"]
LEFT_OUT = {".snakemake", "__pycache__", "report.html", "plots", "previews", "config.schema.json", "spared"}


def new_project(folder):
    shutil.copytree(STUDY, folder)
    subprocess.run(["seedbed", "init", folder], check=True)
    return folder


def main(archive):
    with tempfile.TemporaryDirectory() as scratch:
        project, unbroken = new_project(Path(scratch, "study")), new_project(Path(scratch, "unbroken"))
        subprocess.run(["snakemake"], cwd=project, check=True)
        subprocess.run(["snakemake", *PAUSED], cwd=project, env=os.environ | {"KILL": "1"})
        subprocess.run(["snakemake", *PAUSED], cwd=unbroken, check=True)
        for model in unbroken.glob("results/.store/*/model.zip"):
            zipfile.ZipFile(model).extract("policy.pth", project / "unbroken" / model.parent.name)
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(project.iterdir()):
                packed.add(path, path.name, filter=lambda entry: None if Path(entry.name).name in LEFT_OUT else entry)


if __name__ == "__main__":
    main(sys.argv[1])

"""`seedbed init`."""

import shlex
from argparse import Namespace

from seedbed.bundle import CONDA_FILE, bundled
from seedbed.files import copy_file, write_file


def init(arguments: Namespace) -> None:
    """Makes an experiment folder. It adds what is missing, and never overwrites."""
    root, folder = bundled(""), arguments.folder
    profiles = sorted(str(path.relative_to(root)) for path in bundled("profiles").glob("*/*"))
    for name in ["Snakefile", "config.yaml", "config.schema.json", CONDA_FILE, *profiles]:
        if (folder / name).exists():
            print(f"Kept the existing {folder / name}")
        else:
            copy_file(root / name, folder / name)
    if not (folder / ".gitignore").exists():
        write_file(folder / ".gitignore", "results/\n.snakemake/\n__pycache__/\nwandb/\nmlflow.db\n")
    print(f"Ready. Edit config.yaml if you like, then: cd {shlex.quote(str(folder))} && snakemake")

"""`seedbed init`."""

import shlex
from argparse import Namespace
from pathlib import Path

from seedbed.bundle import CONDA_FILE, bundled, package_file
from seedbed.files import copy_file, write_file


def init(arguments: Namespace) -> None:
    """Makes an experiment folder. It adds what is missing, and never overwrites."""
    root, folder = bundled(""), arguments.folder
    if arguments.helper:
        helper = Path(package_file("runners/command/seedbed_run.py"))
        if _add(helper, folder / helper.name):
            print(f"Wrote {folder / helper.name}. Keep it beside your script, and there: import seedbed_run")
        if (folder / "Snakefile").exists():
            return
    profiles = sorted(str(path.relative_to(root)) for path in bundled("profiles").glob("*/*"))
    for name in ["Snakefile", "config.yaml", "config.schema.json", CONDA_FILE, *profiles]:
        _add(root / name, folder / name)
    if not (folder / ".gitignore").exists():
        write_file(folder / ".gitignore", "results/\n.snakemake/\n__pycache__/\nwandb/\nmlflow.db\n")
    go_there = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    print(f"Ready. Edit config.yaml if you like, then: {go_there}snakemake")


def _add(source: Path, target: Path) -> bool:
    if target.exists():
        print(f"Kept the existing {target}")
        return False
    copy_file(source, target)
    return True

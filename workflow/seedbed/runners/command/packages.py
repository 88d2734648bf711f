"""The versions of a script's interpreter and packages, read from outside of it."""

import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

from seedbed.usercode.present import ENVIRONMENT_MARKERS
from seedbed.usercode.sources import LIBRARY_FOLDERS


def script_versions(journal: Mapping[str, Collection[str]], named: list[Path]) -> dict[str, str]:
    """Python's version and those of the packages that the script imported, by their names for pip.

    :param named: the files that the command names. If no Python has reported, all packages of their venvs are taken.
    """
    imported = list(map(Path, journal["package"]))
    folders = dict.fromkeys(path.parent for path in imported) if journal["python"] else site_packages(named)
    # A launcher such as Poetry comes before the script's own.
    found = {"python": list(journal["python"])[-1]} if journal["python"] else {}
    for folder in folders:
        names = {path.name for path in imported if path.parent == folder}
        for info in sorted(folder.glob("*.dist-info")):
            name, _, version = info.stem.partition("-")
            if not names or not names.isdisjoint(_top_level(info)):
                found[re.sub(r"[_.]+", "-", name).lower()] = version
    return found


def environment_of(file: Path) -> Path | None:
    """The virtual env in whose `bin/` a file lies."""
    folder = file.parent.parent
    return folder if any((folder / marker).exists() for marker in ENVIRONMENT_MARKERS) else None


def site_packages(named: list[Path]) -> list[Path]:
    """Of the virtual envs whose programs are among these files."""
    environments = filter(None, map(environment_of, named))
    return [folder for each in environments for folder in each.glob("lib/python*/site-packages")]


def editable_modules(folders: list[Path]) -> list[Path]:
    """The modules of the projects that these `site-packages` have in editable mode."""
    modules = []
    for file in (file for folder in folders for file in folder.glob("*.dist-info/direct_url.json")):
        source = json.loads(file.read_bytes())
        if source.get("dir_info", {}).get("editable") and not file.parent.name.startswith("seedbed-"):
            for top, subfolders, names in os.walk(unquote(urlparse(source["url"]).path)):
                subfolders[:] = [name for name in subfolders if name[0] != "." and name not in LIBRARY_FOLDERS]
                modules += [Path(top, name) for name in names if name.endswith(".py")]
    return modules


def _top_level(info: Path) -> set[str]:
    """The files and folders that a package has installed."""
    with suppress(OSError):
        return set(re.findall(r"^[^/,\n]+", (info / "RECORD").read_text(errors="replace"), re.MULTILINE))
    return set()

"""The user's data: files that a run reads and does not write, and the folders in which it looks for them."""

import os
import sys
from pathlib import Path

from seedbed.config.fingerprint import digest
from seedbed.hashing import file_hash
from seedbed.usercode.sources import SourceFile, is_library_file

_PREFIXES = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
_SYSTEM_FOLDERS = (
    *("/proc/", "/sys/", "/dev/", "/run/"),
    *(os.path.join(prefix, name, "") for prefix in _PREFIXES for name in ("bin", "etc", "lib", "share")),
)
# These lie in system folders and hold users' files: the RAM disk, and drives that a desktop mounts.
_DRIVES = ("/dev/shm/", "/run/media/")
_TOOLS_FOLDERS = frozenset({".git", ".snakemake", "__pycache__"})
_COMPILED = (".pyc", ".nbi", ".nbc")


def may_be_data(path: str, project: Path) -> bool:
    """False for a file that belongs to the system, to a library or to a cache.

    :param path: an absolute one.
    :param project: the experiment's working directory.
    """
    if is_library_file(path) or path.endswith(_COMPILED):
        return False
    in_project = Path(path).is_relative_to(project)
    if _in_system_folder(path) and not (in_project and _in_system_folder(str(project))):
        return False
    if in_project:
        return _TOOLS_FOLDERS.isdisjoint(Path(path).relative_to(project).parts)
    if (cache := os.environ.get("XDG_CACHE_HOME")) and Path(path).is_relative_to(cache):
        return False
    own_parts = Path(os.path.relpath(path, project)).parts
    return not any(part != ".." and part.startswith((".", "torchinductor_")) for part in own_parts)


def _in_system_folder(path: str) -> bool:
    return path.startswith(_SYSTEM_FOLDERS) and not path.startswith(_DRIVES)


def data_hash(path: Path) -> str:
    """Of a file's content, or of the names in a folder."""
    if not path.is_dir():
        return file_hash(path)
    return digest(sorted(name for name in os.listdir(path) if not name.startswith((".", "__")) and name[-3:] != ".py"))


def data_file(path: Path, sha256: str, project: Path) -> SourceFile:
    """Describes a data file under the path that the code opened, so that a link counts by whatever it leads to.

    :param project: the experiment's working directory, from which the stored path starts.
    """
    return SourceFile(os.path.relpath(path, project), sha256, None, None if path.is_relative_to(project) else str(path))


def data_now(earlier: SourceFile) -> SourceFile | None:
    """What has become of a data file, or None if it is gone."""
    for place in earlier.places(Path.cwd()):
        if place.exists():
            return SourceFile(earlier.path, data_hash(place), None, earlier.absolute)
    return None

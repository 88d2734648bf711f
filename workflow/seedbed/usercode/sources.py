"""A file of the user's code, and what tells it from a library's."""

import hashlib
import os
import sysconfig
from fnmatch import fnmatch
from pathlib import Path

import seedbed
from seedbed.bundle import bundled
from seedbed.records import Record

LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_SEEDBED = Path(seedbed.__file__).parent
_SEEDBEDS_FOLDERS = [_SEEDBED, bundled("workflow/scripts"), *_SEEDBED.parent.glob("snakemake_*_plugin_seedbed")]
_NOT_THE_USERS = tuple(f"{each.resolve()}{os.sep}" for each in [Path(sysconfig.get_path("stdlib")), *_SEEDBEDS_FOLDERS])
# A script's settings and launchers are code too.
CODE_SUFFIXES = (".py", ".sh", ".yaml", ".yml", ".toml", ".gin", ".cfg", ".ini")
_PRIVATE_NAMES = (
    *(".env*", "*.env", ".netrc", ".pypirc", ".git", ".ssh", ".aws", "pyvenv.cfg", "conda-meta"),
    *("*.pem", "*.key", "id_rsa*", "id_ed25519*", "credentials*", "secret.*", "secrets*", "token", "token.*"),
)


class SourceFile(Record, frozen=True, omit_defaults=True):
    """One file with the content that it had."""

    # From the working directory.
    path: str
    sha256: str
    # The name that it was imported by, if that is known.
    module: str | None = None
    # Where a file outside the working directory lay, since the two may move together or apart.
    absolute: str | None = None

    @classmethod
    def of(cls, file: Path, content: bytes, module: str | None, working_directory: Path) -> "SourceFile":
        """`file` must be a resolved path."""
        absolute = None if file.is_relative_to(working_directory) else str(file)
        return cls(os.path.relpath(file, working_directory), sha256_of(content), module, absolute)

    @property
    def is_python(self) -> bool:
        return self.path.endswith(".py")

    @property
    def has_copy(self) -> bool:
        """False for a compiled module, of which no copy is kept."""
        return self.path.endswith(CODE_SUFFIXES)

    def places(self, working_directory: Path) -> list[Path]:
        """Where the file may lie now."""
        relative = Path(os.path.normpath(working_directory / self.path))
        return [relative, Path(self.absolute)] if self.absolute else [relative]


def sha256_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_private(place: Path) -> bool:
    """Whether a path has the usual name of a secret, a Git repository or a virtual env."""
    return any(fnmatch(name.lower(), pattern) for name in place.parts for pattern in _PRIVATE_NAMES)


def is_code(path: str) -> bool:
    """Whether a file that a script reads is copied and compared as code. What may hold secrets is data.

    :param path: from the project.
    """
    if path.endswith(".py"):
        return True
    return path.endswith(CODE_SUFFIXES) and path != "config.yaml" and not is_private(Path(path))


def is_library_file(path: str) -> bool:
    """Whether a file is Python's, Seedbed's or an installed package's."""
    return not LIBRARY_FOLDERS.isdisjoint(path.split(os.sep)) or path.startswith(_NOT_THE_USERS)


def users_file(path: str, working_directory: Path) -> Path | None:
    """The resolved path of a file of the user's, and None for any other."""
    if path.startswith("<") or is_library_file(path):
        return None
    file = Path(path).resolve()
    if is_library_file(str(file)):
        return None
    # Compilers keep the modules that they generate in such folders.
    own_parts = Path(os.path.relpath(file, working_directory)).parts[:-1]
    if any(part != ".." and part.startswith((".", "torchinductor_")) for part in own_parts):
        return None
    return file

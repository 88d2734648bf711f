"""What a run was made with. It is recorded, never hashed."""

import platform
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import seedbed
from seedbed.store.result import GitState

_LIBRARIES = ("stable-baselines3", "sb3-contrib", "torch", "gymnasium", "numpy")


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that can change any run's result."""
    found = {"python": platform.python_version(), "seedbed": seedbed.__version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def package_versions(modules: Collection[str]) -> dict[str, str]:
    """The versions of the installed packages that provide these top-level modules, by their names for pip."""
    found = {}
    for module in sorted(modules):
        for name in _packages_of(module):
            found[name.lower().replace("_", "-")] = metadata.version(name)
    return found


def _packages_of(module: str) -> list[str]:
    # Most packages are named for their module, which saves reading the lists of files of all the others.
    try:
        return [metadata.distribution(module).name]
    except metadata.PackageNotFoundError:
        return _packages_by_module().get(module, [])


@cache
def _packages_by_module() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def hardware() -> dict[str, str]:
    """The system and the kind of processor."""
    processor = platform.machine()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as file:
        processor = next(line for line in file if line.startswith("model name")).partition(":")[2].strip()
    return {"system": f"{platform.system()} {platform.machine()}", "cpu": processor}


def git_state() -> GitState | None:
    """The commit of the working directory, and whether tracked files differ from it."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout.strip()

    try:
        return GitState(git("rev-parse", "HEAD"), dirty=bool(git("status", "--porcelain", "--untracked-files=no")))
    except (OSError, subprocess.SubprocessError):
        return None


def changes(before: dict[str, str], now: dict[str, str]) -> list[str]:
    """What differs between two sets of versions or of hardware, in words. A name that either lacks is no change."""
    return [f"{name} changed from {was} to {now[name]}" for name, was in before.items() if now.get(name, was) != was]

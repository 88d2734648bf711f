"""What a run was made with. It is recorded, never hashed."""

import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import seedbed
from seedbed.store.result import GitState

_LIBRARIES = ("stable-baselines3", "sb3-contrib", "torch", "gymnasium", "numpy", "mujoco", "box2d", "pettingzoo")


def versions() -> dict[str, str]:
    """The versions of Python and of the installed libraries that can change a result."""
    found = {"python": platform.python_version(), "seedbed": seedbed.__version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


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
    """What differs between two sets of versions or of hardware, in words."""
    return [f"{name} changed from {was} to {now[name]}" for name, was in before.items() if now.get(name, was) != was]

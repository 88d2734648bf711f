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
_CPU_INFO = Path("/proc/cpuinfo")
# Its fields that tell one design of processor from another: on x86, Arm, POWER and RISC-V.
_CPU_ID_FIELDS = ("cpu family", "model", "CPU implementer", "CPU part", "cpu", "mvendorid", "marchid")


def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that can change any run's result."""
    found = {"python": platform.python_version(), "seedbed": seedbed.__version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = _version(name)
    return found


def package_versions(modules: Collection[str]) -> dict[str, str]:
    """The versions of the installed packages that provide these top-level modules, by their names for pip."""
    found = {}
    for module in sorted(modules):
        for name in _packages_of(module):
            found[name.lower().replace("_", "-")] = _version(name)
    return found


@cache
def _version(package: str) -> str:
    """Each reading parses the package's whole description."""
    return metadata.version(package)


@cache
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
    """The system and the kind of processor.

    `cpu` is the name that Linux has for it, or else just the architecture. Arm processors have no such name, and a
    virtual machine may give many the same, so `cpu id` tells them apart where the system can.
    """
    fields = _cpu_info()
    found = {"system": f"{platform.system()} {platform.machine()}"}
    found["cpu"] = fields.get("model name", [platform.machine()])[0]
    # A processor may have several kinds of core.
    parts = [f"{name} {'/'.join(sorted(set(fields[name])))}" for name in _CPU_ID_FIELDS if name in fields]
    if cpu_id := ", ".join(parts) or _macos_processor():
        found["cpu id"] = cpu_id
    return found


def has_cpu_model(recorded: Mapping[str, str]) -> bool:
    """Whether a record of hardware says more of the processor than its architecture."""
    return "cpu id" in recorded or not recorded.get("system", "").endswith(recorded.get("cpu", ""))


def _cpu_info() -> dict[str, list[str]]:
    """Each field's value for each core."""
    fields: dict[str, list[str]] = {}
    with suppress(OSError), _CPU_INFO.open() as file:
        for line in file:
            name, _, value = line.partition(":")
            fields.setdefault(name.strip(), []).append(value.strip())
    return fields


def _macos_processor() -> str:
    """Such as "Apple M2". Empty on other systems."""
    command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def git_state() -> GitState | None:
    """The commit of the working directory, and whether tracked files differ from it."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout.strip()

    try:
        return GitState(git("rev-parse", "HEAD"), dirty=bool(git("status", "--porcelain", "--untracked-files=no")))
    except (OSError, subprocess.SubprocessError):
        return None


def describe_changes(before: dict[str, str], now: dict[str, str]) -> list[str]:
    """A phrase for each version or part of the hardware that has changed. Names that either lacks are skipped."""
    return [f"{name} changed from {was} to {now[name]}" for name, was in before.items() if now.get(name, was) != was]

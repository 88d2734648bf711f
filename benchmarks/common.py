"""What the benchmarks share. Each prints a Markdown table, with Seedbed beside a peer from the same run."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
ONE_THREAD = ENVIRONMENT | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mb: float
    output: str
    cpu_seconds: float

    @property
    def answer(self) -> Any:
        """The JSON on the last line of the output."""
        return json.loads(self.output.splitlines()[-1])


def measure(*command: object, folder: Path | None = None, environment: dict[str, str] = ONE_THREAD) -> Measured:
    """Runs a command under a small parent, since a child's peak memory starts at its parent's."""
    parent = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[2:]); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "open(sys.argv[1], 'w').write(f'{used.ru_maxrss} {used.ru_utime + used.ru_stime}'); sys.exit(code)"
    )
    with tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        words = [sys.executable, "-S", "-c", parent, usage.name, *map(str, command)]
        ran = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        if ran.returncode:
            raise RuntimeError(f"{command} failed:\n{ran.stdout[-2000:]}{ran.stderr[-4000:]}")
        peak_kb, cpu_seconds = map(float, usage.read().split())
        return Measured(time.perf_counter() - started, peak_kb / 1024, ran.stdout, cpu_seconds)


def in_new_process(function: Any, *arguments: object) -> Measured:
    """Calls a benchmark's function with JSON arguments, and leaves its result in `answer`."""
    file = Path(function.__code__.co_filename).resolve()
    call = f"print(json.dumps({file.stem}.{function.__name__}(*json.loads(sys.argv[1]))))"
    code = f"import json, sys; sys.path.insert(0, {str(file.parent)!r}); import {file.stem}; {call}"
    return measure(sys.executable, "-c", code, json.dumps(arguments, default=str))


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="seedbed-bench-") as folder:
        yield Path(folder)


def make_project(folder: Path, config: dict[str, Any]) -> Path:
    measure(sys.executable, "-m", "seedbed", "init", folder)
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder


def spread(values: Sequence[float], form: str = ".1f", unit: str = "×") -> str:
    """The median, with the lowest and the highest."""
    middle = f"{statistics.median(values):{form}}{unit}"
    return middle if len(values) == 1 else f"{middle} ({min(values):{form}} to {max(values):{form}})"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1), flush=True)

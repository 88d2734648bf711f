"""Measures a process's time and memory."""

import resource
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.5


def seconds_without_cpu_wait() -> float:
    """A clock that stands still while this thread waits for a core, where the system tells that.

    So other jobs on the machine hardly count. Unlike CPU time, it counts waiting for a worker, a simulator or a GPU.
    """
    try:
        waited_nanoseconds = int(Path("/proc/thread-self/schedstat").read_bytes().split()[1])
    except OSError:
        waited_nanoseconds = 0
    return time.monotonic() - waited_nanoseconds / 1e9


class PeakMemory:
    """Watches the memory of this process and its workers during a block."""

    def __init__(self) -> None:
        self._workers_bytes = 0
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._watcher.join()

    def _watch(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_SAMPLES):
            self.sample()

    def sample(self) -> None:
        """Looks at the workers now. The system itself keeps the peak of this process."""
        total = 0
        for worker in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):  # It may have ended meanwhile.
                # Workers share most of their pages, and PSS counts those once. Only Linux has it.
                memory = worker.memory_full_info()
                total += getattr(memory, "pss", memory.uss)
        self._workers_bytes = max(self._workers_bytes, total)

    def peak_bytes(self) -> int:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit + self._workers_bytes

"""Spreads runs over a machine's GPUs."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from seedbed import locks

_VISIBLE = "CUDA_VISIBLE_DEVICES"


class _TakenError(Exception):
    """Another run has this place on a GPU."""


@contextmanager
def least_used_gpus(number: int, on_cluster: bool) -> Iterator[None]:
    """Within the block, which must be the first to use CUDA, only the GPUs with the fewest of the user's runs show.

    A place on a GPU is a lock, so it is free again however its run ends.

    :param number: how many. With 0, nothing changes.
    :param on_cluster: if so, it chooses only among GPUs that the scheduler has made visible.
    """
    given = os.environ.get(_VISIBLE)
    # A node's other GPUs may be other people's.
    gpus = _gpus(given) if number and (given is not None or not on_cluster) else []
    with ExitStack() as stack:
        if len(gpus) > number:
            with suppress(OSError, locks.NoLocksError):
                taken: list[str] = []
                for _ in range(number):
                    taken.append(_take_a_place([gpu for gpu in gpus if gpu not in taken], stack))
                os.environ[_VISIBLE] = ",".join(taken)
                stack.callback(_restore, given)
        yield


def _gpus(visible: str | None) -> list[str]:
    if visible is not None:
        return [name.strip() for name in visible.split(",") if name.strip()]
    # Unlike an index, a UUID means the same GPU to CUDA as to nvidia-smi.
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []


def _take_a_place(gpus: list[str], stack: ExitStack) -> str:
    def give_way() -> None:
        raise _TakenError

    folder = Path(tempfile.gettempdir(), f"seedbed-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    with locks.locked(folder / "choosing"):
        # A run that has ended leaves a gap, so the places are counted and not just searched.
        gpu = min(gpus, key=lambda name: sum(map(locks.is_locked, folder.glob(f"{_file_name(name)}.*"))))
        for place in count():
            with suppress(_TakenError):
                stack.enter_context(locks.locked(folder / f"{_file_name(gpu)}.{place}", give_way))
                break
    return gpu


def _file_name(gpu: str) -> str:
    return gpu.replace("/", "-")


def _restore(visible: str | None) -> None:
    os.environ.pop(_VISIBLE, None)
    if visible is not None:
        os.environ[_VISIBLE] = visible

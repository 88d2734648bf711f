"""Compiles each kernel as it is imported, or loads it from a cache that any number of jobs may share."""

import gc
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
import platformdirs
from llvmlite import binding as llvm
from numba.core import cgutils
from numba.extending import intrinsic

from seedbed.config.engines import KERNEL_CACHE_VARIABLE
from seedbed.console import notice
from seedbed.library_warnings import warn_once

F = TypeVar("F", bound=Callable[..., Any])

Vector = Annotated[np.ndarray, numba.float32[::1]]
Matrix = Annotated[np.ndarray, numba.float32[:, ::1]]
# These take arrays that cannot be written to as well, as an env or a user may give them.
ConstantVector = Annotated[np.ndarray, numba.types.Array(numba.float32, 1, "C", readonly=True)]
ConstantMatrix = Annotated[np.ndarray, numba.types.Array(numba.float32, 2, "C", readonly=True)]
DoubleVector = Annotated[np.ndarray, numba.float64[::1]]
DoubleMatrix = Annotated[np.ndarray, numba.float64[:, ::1]]
# A matrix for each step of a rollout.
Matrices = Annotated[np.ndarray, numba.float32[:, :, ::1]]
DoubleMatrices = Annotated[np.ndarray, numba.float64[:, :, ::1]]
Integers = Annotated[np.ndarray, numba.int64[::1]]
# The arguments of `optimizers.adam`: its five arrays, and its options after the learning rate.
AdamArrays = Annotated[tuple[Vector, Vector, Vector, Vector, Vector], numba.types.UniTuple(numba.float32[::1], 5)]
AdamOptions = Annotated[tuple[float, float, float, float, float], numba.types.UniTuple(numba.float64, 5)]
_SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}
# In each kernel's folder. Numba would run damaged machine code unchecked, which may crash or give wrong numbers.
_CHECKSUM = "sha256"

# For an argument that is not wanted.
NO_VECTOR = np.empty(0, np.float32)
NO_MATRIX = np.empty((0, 0), np.float32)


def in_place_kernel(function: F) -> F:
    """A kernel that makes no array. Numba then counts no references, which can cost more than a small kernel's work."""
    return kernel(function, _nrt=False)


def kernel(function: F, **options: bool) -> F:
    """Compiles a function for the types that its arguments are annotated with, and no others."""
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints.values())
    compiler: Any = partial(numba.njit, [signature], error_model="numpy", no_cfunc_wrapper=True, **options)
    folder = cache_folder() / f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    # Numba raises a RuntimeError for a folder that it cannot write to.
    with suppress(OSError, RuntimeError), _caching_in(folder) if _is_intact(folder) else _caching_anew(folder):
        return compiler(cache=True)(function)
    _warn_of_no_cache()
    return compiler()(function)


def by_address(compiled: F) -> F:
    """A large kernel, for other kernels to call. Numba would compile a copy into each, at a cost in time and memory."""
    [version] = compiled.overloads.values()  # type: ignore[attr-defined]
    types = version.signature.return_type, version.signature.args
    # A cached caller knows only this name. Numba's own has a number that differs between processes.
    symbol = f"{compiled.__module__}.{compiled.__name__}"
    llvm.add_symbol(symbol, version.library.get_pointer_to_function(version.fndesc.llvm_func_name))

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention = context.call_conv
        function = cgutils.get_or_insert_function(builder.module, convention.get_function_type(*types), symbol)
        status, result = convention.call_function(builder, function, *types, cgutils.unpack_tuple(builder, *arguments))
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    signature = version.signature.return_type(numba.types.StarArgTuple.from_types(version.signature.args))
    return cast(F, intrinsic(lambda _, *arguments: (signature, generate)))


@cache
def cache_folder() -> Path:
    """A folder for this code on this kind of processor.

    Numba numbers a function's versions in one folder without a lock, so that jobs on unlike processors could come to
    load each other's. Here each function has only one version, in a folder that is replaced whole.
    """
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.ENABLE_AVX  # type: ignore[attr-defined]
    versions = sys.implementation.cache_tag, numba.__version__, np.__version__
    # Numba's names hold the path of the sources, so each installation has files of its own.
    key = hashlib.sha256(repr([__file__, sources, processor, target, versions]).encode()).hexdigest()[:20]
    chosen = os.environ.get(KERNEL_CACHE_VARIABLE, os.environ.get("NUMBA_CACHE_DIR"))
    folder = Path(chosen or platformdirs.user_cache_dir(), "seedbed", f"kernels-{key}")
    if not os.path.exists(folder):
        notice("Compiling the fast engine for this processor. That takes about half a minute, once.")
    return folder


def _checksum(folder: Path) -> bytes:
    """Of Numba's index and data files."""
    found = hashlib.sha256()
    for file in sorted(folder.glob("*/*.nb[ic]")):
        found.update(file.name.encode() + file.read_bytes())
    return found.hexdigest().encode()


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder)
    except OSError:
        return False


@contextmanager
def _caching_anew(folder: Path) -> Iterator[None]:
    """Caches in a draft that no other job sees, which then takes the folder's place with its checksum."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, folder.name)
        with _caching_in(draft):
            yield
        gc.collect()  # The compiler leaves large cycles, whose memory the next kernel can use.
        (draft / _CHECKSUM).write_bytes(_checksum(draft))
        if not _is_intact(folder):
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Another job was quicker.
                draft.rename(folder)


@contextmanager
def _caching_in(folder: Path) -> Iterator[None]:
    """Only for a block, since the user's env may use Numba too."""
    config: Any = numba.config
    before = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
    try:
        yield
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before


@cache
def _warn_of_no_cache() -> None:
    warn_once(
        f"{cache_folder().parent} cannot be written to, so each job compiles the fast engine again. "
        "Set NUMBA_CACHE_DIR to a folder that can."
    )

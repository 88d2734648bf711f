"""What each engine covers. This imports no torch, so that a config can be checked against it quickly."""

from dataclasses import dataclass

from seedbed.errors import UserError

# The default engine: SB3's own classes. It covers every algorithm on every device, so `ENGINES` does not list it.
SB3 = "sb3"
FAST = "fast"

# A run on the fast engine records its revision among its libraries' versions, under this name.
REVISION_NAME = "fast engine"
# Raise it with any change to the bits that the engine gives.
REVISION = "revision 3"
# The libraries that its bits depend on too. Numba multiplies matrices with SciPy's BLAS.
LIBRARIES = ("numba", "scipy")
# Stands in for NUMBA_CACHE_DIR where Seedbed has pointed that elsewhere for the user's own Numba code.
KERNEL_CACHE_VARIABLE = "SEEDBED_KERNEL_CACHE"


@dataclass(frozen=True)
class Implementation:
    """An engine's version of one algorithm: a subclass of SB3's class for it."""

    class_path: str
    cpu_only: bool = False


# By engine, then by algorithm.
ENGINES = {
    FAST: {
        "ppo": Implementation("seedbed.runners.sb3.fast.ppo.FastPPO", cpu_only=True),
        "a2c": Implementation("seedbed.runners.sb3.fast.a2c.FastA2C", cpu_only=True),
        "maskable_ppo": Implementation("seedbed.runners.sb3.fast.ppo.FastMaskablePPO", cpu_only=True),
        "dqn": Implementation("seedbed.runners.sb3.fast.dqn.FastDQN"),
        "sac": Implementation("seedbed.runners.sb3.fast.sac.FastSAC"),
        "td3": Implementation("seedbed.runners.sb3.fast.td3.FastTD3"),
        "ddpg": Implementation("seedbed.runners.sb3.fast.td3.FastDDPG"),
        "tqc": Implementation("seedbed.runners.sb3.fast.sac.FastTQC"),
    },
}


def why_not_covered(engine: str, algo: str) -> str | None:
    """Says why the engine cannot train this algorithm, or returns None if it can."""
    if engine == SB3 or algo in ENGINES[engine]:
        return None
    return f"{engine} covers {', '.join(ENGINES[engine])}, not {algo}. Use sb3."


def check_device(engine: str, algo: str, device: str) -> None:
    """Refuses a device on which the engine cannot train this algorithm."""
    if engine == SB3 or device == "cpu" or not ENGINES[engine][algo].cpu_only:
        return
    raise UserError(f"engine: {engine} runs {algo} on the CPU. Use `device: cpu` or `engine: sb3`.")


def class_path(engine: str, algo: str) -> str:
    """The import path of the engine's class for an algorithm that it covers. The engine must not be `SB3`."""
    return ENGINES[engine][algo].class_path

"""The libraries that a process imports once, so that its forks need not."""

from collections.abc import Iterable
from importlib import import_module

from seedbed.config import engines
from seedbed.config.spec import RunSpec
from seedbed.process.script import heavy_imports

_FOR_EVERY_RUN = ["seedbed.runners.sb3.training.trainer", "seedbed.runners.sb3.smoke_test.precheck"]
# Torch's optimisers import it as the first one is made.
_TORCH_COMPILER = "torch._dynamo"


def modules_to_preload(specs: Iterable[RunSpec]) -> list[str]:
    """What these runs import before any code of the user's has a say."""
    modules = list(_FOR_EVERY_RUN)
    for engine, algo in sorted({(spec.engine, spec.algo) for spec in specs if not spec.is_fixed}):
        if engine != engines.SB3:
            modules.append(engines.class_path(engine, algo).rpartition(".")[0])
        # On any engine, torch's own Adam holds the state of the entropy coefficient.
        if engine == engines.SB3 or algo in ("sac", "tqc"):
            modules.append(_TORCH_COMPILER)
    return list(dict.fromkeys(modules))


def preload(specs: Iterable[RunSpec]) -> None:
    with heavy_imports():
        for module in modules_to_preload(specs):
            import_module(module)

"""The smoke test of SB3's runs. Only its methods import torch."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from seedbed.config.algorithms.defaults import with_defaults
from seedbed.config.spec import Call, split_call
from seedbed.failures import FailedError
from seedbed.names import folder_name
from seedbed.process.calls import in_fork
from seedbed.process.script import heavy_imports, prepare_libraries
from seedbed.runners.meters import seconds_without_cpu_wait
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.smoke_test import AgentCheck, CostEstimate, SmokeTester
from seedbed.store.guard import InputGuard
from seedbed.store.run import RunOptions, StoredRun

_LONGEST_ROLLOUT = 16_384
# Fills `{seed}` in the arguments of callbacks, which may take it for a number.
_FILE_SEED = "999999"


class Sb3SmokeTester(SmokeTester[Sb3Spec]):
    def check(self, checks: list[AgentCheck], store: Path) -> None:
        from seedbed.runners.sb3.smoke_test.checks import check_all

        check_all(checks, store)

    def follows_seed(self, spec: Sb3Spec) -> bool:
        from seedbed.runners.sb3.envs.base import is_stock
        from seedbed.runners.sb3.smoke_test.env_check import seeded_outcomes

        if is_stock(spec) and not spec.env_import_paths():
            return True
        with suppress(FailedError):  # The run meets the same fault, and reports it.
            first, second = (in_fork(partial(seeded_outcomes, spec)) for _ in range(2))
            return all(one == other for one, other in zip(first, second, strict=False))
        return True

    def short_spec(self, spec: Sb3Spec, options: RunOptions, steps: int | None) -> Sb3Spec:
        """The budget stays, for the schedules."""
        calls = map(split_call, spec.callbacks)
        callbacks: list[Call] = [{path: _with_own_names(arguments, options)} for path, arguments in calls]
        params = _with_short_rollouts(spec, max(steps or 0, _LONGEST_ROLLOUT))
        return replace(spec, callbacks=callbacks, params=params, steps=spec.steps and max(spec.steps, steps or 0))

    def measure(
        self, run: StoredRun, guard: InputGuard, whole_spec: Sb3Spec, whole_options: RunOptions
    ) -> CostEstimate:
        started = seconds_without_cpu_wait()
        prepare_libraries(whole_spec.torch_threads)
        with heavy_imports():
            from seedbed.runners.sb3.smoke_test.short_trainer import ShortTrainer

        return ShortTrainer(run, guard).measure(started, whole_spec, whole_options)


def _with_short_rollouts(spec: Sb3Spec, most_steps: int) -> dict[str, Any]:
    params = with_defaults(spec.algo, spec.params)
    n_steps = params.get("n_steps")
    # SB3 warns of a rollout that is no whole number of minibatches. A2C has no batch_size.
    unit = math.lcm(params.get("batch_size") or 1, spec.n_envs)
    shorter = math.ceil(most_steps / unit) * unit // spec.n_envs
    if isinstance(n_steps, int) and n_steps > shorter:
        return spec.params | {"n_steps": shorter}
    return spec.params


def _with_own_names(value: Any, options: RunOptions) -> Any:
    """A callback's arguments, in which each text with placeholders comes out unlike that of any real run.

    One placeholder of a text is enough for that. The others stay true, since they may name what the callback reads.
    """
    if isinstance(value, list):
        return [_with_own_names(item, options) for item in value]
    if isinstance(value, dict):
        return {key: _with_own_names(item, options) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    names = {
        "{seed}": _FILE_SEED,
        "{agent}": f"try-{folder_name(options.agent)}",
        "{env}": f"try-{folder_name(options.env)}",
    }
    for placeholder, name in names.items():
        if placeholder in value:
            return value.replace(placeholder, name)
    return value

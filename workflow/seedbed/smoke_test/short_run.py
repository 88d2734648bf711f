"""The second level: takes a run through every stage in a few seconds, and measures it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.failures import FailedError
from seedbed.plan.code import CodePlanner
from seedbed.runners.smoke_test import CostEstimate, tester_for
from seedbed.smoke_test.scratch import run_quietly, scratch_store
from seedbed.steps.own_code import training_code
from seedbed.store.run import RunOptions, StoredRun
from seedbed.usercode.copies import Copies

_FINAL_EPISODES = 2


def measure_short_run(
    spec: RunSpec,
    options: RunOptions,
    steps: int | None,
    label: str,
    on_warning: Callable[[str], None],
    code: CodePlanner | None = None,
) -> CostEstimate:
    """Trains a short run in a scratch store, and plays its final evaluation and its tests.

    :param steps: how many to train. None stands for a few seconds.
    :param on_warning: gets each warning of a library.
    :param code: has the commit of an agent with `code`.
    """
    short_options = replace(
        options,
        label=label,
        writers=[],
        every_steps=None,
        save_every=None,
        evaluations=[replace(each, episodes=min(each.episodes, _FINAL_EPISODES)) for each in options.evaluations],
        stop_at_step=steps,
        code=options.code if options.code and options.code.commit else None,
    )
    with scratch_store() as store:
        if code:
            code.store_commits(Copies(store))
        run = StoredRun.create(store, tester_for(spec).short_spec(spec, options, steps), short_options)
        try:
            return run_quietly(partial(_measure, run, spec, options), on_warning)
        except FailedError as error:
            raise UserError(f"{label}: {error}") from None


def _measure(run: StoredRun, spec: RunSpec, options: RunOptions) -> CostEstimate:
    with training_code(run) as guard:
        return tester_for(spec).measure(run, guard, spec, options)

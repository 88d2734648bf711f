"""`seedbed try`: runs each agent on each env briefly, as a smoke test, and estimates what the study costs."""

import math
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_fields

from seedbed.cli.candidates import Candidate, all_candidates, chosen_candidates
from seedbed.cli.estimate import Tried, summary
from seedbed.cli.experiment import experiment_of
from seedbed.cli.scratch import scratch_store
from seedbed.config.algorithms.defaults import with_defaults
from seedbed.config.engines import FAST, why_not_covered
from seedbed.config.spec import split_call
from seedbed.console import print_error, warn
from seedbed.errors import UserError
from seedbed.failures import FailedError
from seedbed.library_warnings import lines_in, show_once
from seedbed.names import folder_name
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.runs import StoredSource, TrainedRun
from seedbed.process.calls import in_new_process
from seedbed.runners.sb3.smoke_test.costs import Costs
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.steps.precheck import precheck
from seedbed.steps.try_run import try_run
from seedbed.store.run import RunOptions, StoredRun

_FINAL_EPISODES = 2
_LONGEST_ROLLOUT = 16_384
# Fills `{seed}` in the arguments of callbacks, which may take it for a number.
_FILE_SEED = "999999"


def try_runs(arguments: Namespace) -> int:
    """Tries the chosen agents and roles, one after another so that none slows another. Gives the exit code."""
    plan = plan_experiment(experiment_of(arguments))
    candidates = all_candidates(plan)
    chosen = chosen_candidates(candidates, arguments)
    for warning in plan.study.warnings:
        warn(warning)
    tried = []
    with scratch_store() as notes:
        # One process checks them all, up to the first mistake. Each one's own check below then reads the notes.
        with suppress(UserError):
            _precheck(plan, chosen, notes)
        for candidate in chosen:
            print(f"{candidate.label}: ", end="", flush=True)
            try:
                warnings = _precheck(plan, [candidate], notes)
                costs = _try(candidate, arguments.steps, warnings)
                tried.append(Tried(candidate, costs, _on_the_fast_engine(candidate, arguments.steps, costs)))
            except UserError as error:
                print("FAILED", flush=True)
                print_error(error)
                tried.append(Tried(candidate, None))
    print(f"\n{summary(tried, is_whole_study=len(chosen) == len(candidates))}")
    return 1 if any(each.costs is None for each in tried) else 0


def _precheck(plan: Plan, candidates: list[Candidate], scratch: Path) -> list[str]:
    """The check that `snakemake` starts with, on a copy of the plan whose results and store lie in `scratch`."""
    if not plan.experiment.config.precheck:
        return []
    config = plan.experiment.config.model_copy(update={"results_dir": str(scratch), "store_dir": str(scratch)})
    runs: list[TrainedRun] = []
    games: list[PlannedGame] = []
    for planned in (candidate.planned for candidate in candidates):
        if isinstance(planned, PlannedGame):
            roles = [replace_fields(role, spec=_with_own_files(role.spec, role.options)) for role in planned.game.roles]
            games.append(replace_fields(planned, game=replace_fields(planned.game, roles=roles), store=str(scratch)))
        else:
            source = StoredSource(str(scratch / planned.stored.fingerprint))
            runs.append(
                replace(planned, spec=_with_own_files(Sb3Spec.of(planned.spec), planned.options), source=source)
            )
    experiment = replace(plan.experiment, config=config)
    return precheck(replace(plan, experiment=experiment, trained=tuple(runs), games=tuple(games)))


def _try(candidate: Candidate, steps: int | None, warnings: list[str]) -> Costs:
    spec = _brief_spec(candidate, steps)
    # They wait until the candidate's line has ended.
    library_warnings: list[str] = []
    costs = _measure(candidate, spec, steps, library_warnings.append)
    print("ok" if not spec.capabilities.trains else f"ok after {costs.steps:,} steps", flush=True)
    for line in library_warnings:
        show_once(line)
    warnings = [*warnings, *costs.warnings]
    if spec.params != candidate.spec.params:
        warnings.append(f"It was tried with n_steps: {spec.params['n_steps']}. Its own rollouts need more memory.")
    if spec.capabilities.trains and costs.whole_steps(candidate.spec) <= costs.learning_starts:
        warnings.append(f"Its budget ends before learning_starts, {costs.learning_starts:,}, so it would never learn.")
    if spec.engine == FAST and costs.uncovered_setting:
        warnings.append(f"engine: fast does not cover {costs.uncovered_setting}, so it trains at about SB3's speed.")
    for warning in dict.fromkeys(warnings):
        warn(f"{candidate.label}: {warning}")
    return costs


def _on_the_fast_engine(candidate: Candidate, steps: int | None, costs: Costs) -> Costs | None:
    """What the same run would cost there, if it could move there and has runs left to train."""
    spec = _brief_spec(candidate, steps)
    if spec.engine == FAST or why_not_covered(FAST, spec.algo) or costs.uncovered_setting:
        return None
    if not any(candidate.shares_left):
        return None
    try:
        fast = _measure(candidate, replace(spec, engine=FAST), steps, show_once)
    except UserError:  # A callback may rely on what only SB3's own loop does.
        return None
    # The engine's first start on a machine also compiles it.
    return replace_fields(fast, start_seconds=costs.start_seconds)


def _measure(candidate: Candidate, spec: Sb3Spec, steps: int | None, on_warning: Callable[[str], None]) -> Costs:
    with scratch_store() as store:
        run = StoredRun.create(store, spec, _brief_options(candidate, steps))
        output = StringIO()
        try:
            costs = in_new_process(partial(try_run, run), output)
        except FailedError as error:
            raise UserError(f"{candidate.label}: {error}") from None
    for line in lines_in(output.getvalue()):
        on_warning(line)
    return costs


def _brief_spec(candidate: Candidate, steps: int | None) -> Sb3Spec:
    """The candidate's spec, whose budget stays in it for the schedules."""
    spec = _with_own_files(candidate.spec, candidate.options)
    spec = replace(spec, params=_with_short_rollouts(spec, max(steps or 0, _LONGEST_ROLLOUT)))
    if steps and spec.steps:
        return replace(spec, steps=max(spec.steps, steps))
    return spec


def _with_short_rollouts(spec: Sb3Spec, most_steps: int) -> dict[str, Any]:
    params = with_defaults(spec.algo, spec.params)
    n_steps = params.get("n_steps")
    # SB3 warns of a rollout that is no whole number of minibatches. A2C has no batch_size.
    unit = math.lcm(params.get("batch_size") or 1, spec.n_envs)
    shorter = math.ceil(most_steps / unit) * unit // spec.n_envs
    if isinstance(n_steps, int) and n_steps > shorter:
        return spec.params | {"n_steps": shorter}
    return spec.params


def _with_own_files(spec: Sb3Spec, options: RunOptions) -> Sb3Spec:
    """The spec with callbacks that write to no file of a real run."""
    calls = map(split_call, spec.callbacks)
    return replace(spec, callbacks=[{path: _with_own_names(arguments, options)} for path, arguments in calls])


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


def _brief_options(candidate: Candidate, steps: int | None) -> RunOptions:
    requests = [replace(each, episodes=min(each.episodes, _FINAL_EPISODES)) for each in candidate.options.evaluations]
    return replace(
        candidate.options,
        label=candidate.label,
        writers=[],
        every_steps=None,
        save_every=None,
        evaluations=requests,
        stop_at_step=steps,
        code=None,
    )

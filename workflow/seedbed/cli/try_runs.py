"""`seedbed try`: runs each agent on each env briefly, as a smoke test, and estimates what the study costs."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seedbed.cli.experiment import experiment_of
from seedbed.console import print_error, warn
from seedbed.errors import UserError
from seedbed.library_warnings import show_once
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.runners.smoke_test import CostEstimate
from seedbed.smoke_test.candidates import Candidate, all_candidates, chosen_candidates
from seedbed.smoke_test.estimate import CandidateResult, summary
from seedbed.smoke_test.precheck import run_checks
from seedbed.smoke_test.scratch import scratch_store
from seedbed.smoke_test.short_run import measure_short_run
from seedbed.usercode.copies import Copies


def try_runs(arguments: Namespace) -> int:
    """Tries the chosen agents and roles, one after another so that none slows another. Gives the exit code."""
    plan = plan_experiment(experiment_of(arguments))
    candidates = all_candidates(plan)
    chosen = chosen_candidates(candidates, arguments)
    for warning in plan.study.warnings:
        warn(warning)
    tried = []
    with scratch_store() as store:
        plan.code.store_commits(Copies(store))
        # One process checks them all, up to the first mistake. Each one's own check below then reads their results.
        with suppress(UserError):
            _precheck(plan, chosen, store)
        for candidate in chosen:
            print(f"{candidate.label}: ", end="", flush=True)
            try:
                warnings = _precheck(plan, [candidate], store)
                measured = _try(plan, candidate, arguments.steps, warnings)
                tried.append(
                    CandidateResult(
                        candidate, measured, _on_the_fast_engine(plan, candidate, arguments.steps, measured)
                    )
                )
            except UserError as error:
                print("FAILED", flush=True)
                print_error(error)
                tried.append(CandidateResult(candidate, None))
    print(f"\n{summary(tried, is_whole_study=len(chosen) == len(candidates))}")
    return 1 if any(each.measured is None for each in tried) else 0


def _precheck(plan: Plan, candidates: list[Candidate], store: Path) -> list[str]:
    if not plan.experiment.config.precheck:
        return []
    return run_checks([candidate.check() for candidate in candidates], store, plan.experiment.source)


def _try(plan: Plan, candidate: Candidate, steps: int | None, warnings: list[str]) -> CostEstimate:
    # They wait until the candidate's line has ended.
    library_warnings: list[str] = []
    measured = measure_short_run(
        candidate.spec, candidate.options, steps, candidate.label, library_warnings.append, plan.code
    )
    print(f"ok after {measured.steps:,} steps" if measured.steps else "ok", flush=True)
    for line in measured.lines:
        print(f"  {line}", flush=True)
    for line in library_warnings:
        show_once(line)
    for warning in dict.fromkeys([*warnings, *measured.warnings]):
        warn(f"{candidate.label}: {warning}")
    return measured


def _on_the_fast_engine(
    plan: Plan, candidate: Candidate, steps: int | None, measured: CostEstimate
) -> CostEstimate | None:
    """What the same run would cost there, if it could move there and has runs left to train."""
    if measured.fast_spec is None or not any(candidate.shares_left):
        return None
    try:
        fast = measure_short_run(measured.fast_spec, candidate.options, steps, candidate.label, show_once, plan.code)
    except UserError:  # A callback may rely on what only SB3's own loop does.
        return None
    # The engine's first start on a machine also compiles it.
    return replace(fast, start_seconds=measured.start_seconds)

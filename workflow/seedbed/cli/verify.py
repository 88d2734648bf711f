"""`seedbed verify`: trains runs and the members of games again from nothing, and compares them with the results."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from seedbed.cli.edits import describe_edits
from seedbed.cli.experiment import chosen_runs, experiment_of
from seedbed.cli.members import PublishedMember, chosen_members
from seedbed.config.fingerprint import describe_differences
from seedbed.config.spec import RunSpec
from seedbed.console import print_error
from seedbed.errors import UserError
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.runs import TrainedRun
from seedbed.plan.variables import require_variables_of
from seedbed.records import write_record
from seedbed.results.layout import RESULTS_FORMAT, RUN_RECORD
from seedbed.results.lock import current_holder
from seedbed.results.manifests import rewrite
from seedbed.results.record import TrainedRecord, read_run_record
from seedbed.runners.progress import NEVER
from seedbed.runners.registry import policy_runner_for, runner_for
from seedbed.runners.smoke_test import tester_for
from seedbed.smoke_test.comparing import Difference, first_difference, other_causes, published_points
from seedbed.smoke_test.scratch import scratch_store, train_in_scratch
from seedbed.status import Status, StopReason
from seedbed.store.inputs import with_absolute_paths
from seedbed.store.reading import RunContent, read_run
from seedbed.store.repeatability import is_unrepeatable, unseeded_env_phrase
from seedbed.store.result import Outcome
from seedbed.store.run import FORMAT, RunOptions
from seedbed.usercode.copies import Copies
from seedbed.usercode.importer import Importer

_NO_KNOWN_CAUSE = (
    "No change of settings, libraries or hardware, and no resume, explains that. Look for an env, a wrapper, a "
    "callback or a script that does not follow its seed, or for an edit to the results."
)


def verify(arguments: Namespace) -> int:
    """Verifies the chosen runs and members, and returns the exit code."""
    plan = plan_experiment(experiment_of(arguments))
    # A label, whether weights are compared, and the check.
    checks: list[tuple[str, bool, Callable[[], list[str]]]] = []
    for run in _runs_to_verify(plan, arguments):
        checks.append((run.name.key, runner_for(run.spec.algo).hashes_weights, partial(_verify_run, plan, run)))
    for member in chosen_members(plan, arguments):
        checks.append((member.label, True, partial(_verify_member, plan, member)))
    if not checks:
        raise UserError("No trained run fits that choice. `seedbed status` lists the runs.")
    verified = 0
    for label, has_weights, check in checks:
        try:
            problems = check()
        except UserError as error:
            print_error(error)
            continue
        if problems:
            print(f"{label}: DIFFERS. {' '.join(problems)}", flush=True)
        else:
            verified += 1
            print(f"{label}: identical {'weights and curves' if has_weights else 'curves'}.", flush=True)
    print(f"{verified} of {len(checks)} runs verified.")
    return 0 if verified == len(checks) else 1


def _runs_to_verify(plan: Plan, arguments: Namespace) -> list[TrainedRun]:
    runs = chosen_runs(plan, arguments)
    if arguments.all or arguments.seed:
        return runs
    first_seeds: dict[tuple[str, str], TrainedRun] = {}
    for run in runs:
        first_seeds.setdefault((run.name.env, run.name.agent), run)
    return list(first_seeds.values())


def _verify_run(plan: Plan, run: TrainedRun) -> list[str]:
    """What differs, in sentences."""
    folder = plan.layout.run(run.name.key)
    record = read_run_record(folder)
    if not isinstance(record, TrainedRecord) or not (folder / "scalars.csv").exists():
        raise UserError(f"{folder}: has no results to verify. Run snakemake first.")
    spec = replace(run.spec, code_hash=record.run_spec().code_hash) if record.code else run.spec
    # A script's number of threads is among its resources, and may change how it rounds.
    options = RunOptions(run.name.env, run.name.agent, resources=run.options.resources, score=run.options.score)
    use = run.options.code
    if use and use.commit:  # The run's own files stand for the commit, so that no other comes from the disk.
        options = replace(options, code=structs.replace(use, commit=structs.replace(use.commit, snapshot=record.code)))
    again, runner = _train_again(plan, spec, options, record, record.code), runner_for(spec.algo)
    published = published_points(folder / "scalars.csv")
    difference = first_difference(runner.repeatable(published), runner.repeatable(again.points))
    if runner.hashes_weights:
        problems = _problems(record, difference, _final_policy(plan, folder, spec), again)
    else:
        problems = [difference.sentence()] if difference else []
    if not problems and record.exact is None:
        _record_as_exact(plan, run, record)
    changed = describe_differences(record.spec, spec.to_dict())
    edits = plan.code.edits_since(plan.code.of(run.options.code), spec.code_hash)
    if data := [edit for edit in edits if edit.is_data]:
        changed.append(describe_edits(data))
    if problems:
        own = plan.code.copies.snapshot(record.code) if options.code else []
        with Importer(plan.code.copies, own, Path.cwd()).installed():
            if not _follows_its_seed(plan, run.spec):
                changed.append(f"the {unseeded_env_phrase(run.name.env)}")
    return _with_causes(problems, changed + other_causes(record, again.result, difference))


def _record_as_exact(plan: Plan, run: TrainedRun, record: TrainedRecord) -> None:
    layout, key = plan.layout, run.name.key
    if current_holder(layout):  # That command counts on the files as they are.
        return
    with suppress(OSError):  # The results may be someone else's.
        result = run.stored.result()
        if result and result.digest == record.digest:
            write_record(run.stored.result_file, structs.replace(result, exact=True), FORMAT, durable=True)
        write = partial(write_record, record=structs.replace(record, exact=True), version=RESULTS_FORMAT)
        rewrite(layout, layout.run_manifests(key)[0], layout.run(key) / RUN_RECORD, write)


def _follows_its_seed(plan: Plan, spec: RunSpec) -> bool:
    """Tries the env if the store has no check result for it, as under `precheck: false`."""
    if is_unrepeatable(plan.experiment.store, spec):
        return False
    return tester_for(spec).follows_seed(with_absolute_paths(spec))


def _verify_member(plan: Plan, member: PublishedMember) -> list[str]:
    """What differs, in sentences."""
    record, spec = member.record, member.spec()
    code = record.code or member.game.code
    again = _train_again(plan, spec, RunOptions(member.game.name, record.role, member.label), record, code)
    # In place of a member that diverged, the game publishes the policy that it started from.
    model = None if record.status == Status.DIVERGED else _model(plan, member.model_file)
    difference = first_difference(member.points(like=again.points), again.points)
    problems = _problems(record, difference, model, again)
    causes = ["your code may have changed"] if spec.code_hash and code is None else []
    if problems and not _follows_its_seed(plan, spec):
        causes.append(f"the {unseeded_env_phrase(member.game.name)}")
    return _with_causes(problems, causes + other_causes(record, again.result, difference))


def _final_policy(plan: Plan, folder: Path, spec: RunSpec) -> Path | None:
    if not spec.capabilities.plays:
        return None
    return _model(plan, folder / policy_runner_for(spec).policy_file("final"))


def _model(plan: Plan, file: Path) -> Path | None:
    """None for a model that an archive has left out. Its record still has its digest."""
    return None if plan.layout.without_models.exists() and not file.exists() else file


def _train_again(plan: Plan, spec: RunSpec, options: RunOptions, record: Outcome, code: str | None) -> RunContent:
    """Trains with the snapshot `code`, or with the present code for a run that has none."""
    require_variables_of(spec, plan.experiment)
    # A run that a clock did not end must not be ended by one now.
    last_step = record.steps if record.stop_reason == StopReason.MAX_SECONDS else NEVER
    # A whole run's checkpoints may not fit into the system's temporary folder.
    with scratch_store(plan.layout.folder) as store:
        Copies(store).take_snapshot(plan.code.copies, code)
        return read_run(train_in_scratch(store, spec, replace(options, stop_at_step=last_step), code))


def _problems(record: Outcome, difference: Difference | None, model: Path | None, again: RunContent) -> list[str]:
    problems = []
    if difference:
        problems.append(difference.sentence())
    digests = {record.digest, again.result.digest}
    if model is not None:
        if not model.exists():
            raise UserError(f"{model}: is missing. Run snakemake first.")
        digests.add(policy_runner_for(again.spec).policy_digest(model))
    if len(digests) > 1:
        problems.append("The final weights differ.")
    return problems


def _with_causes(problems: list[str], causes: list[str]) -> list[str]:
    if problems and causes:
        return [*problems, f"Likely cause: {'; '.join(causes)}."]
    if problems:
        return [*problems, _NO_KNOWN_CAUSE]
    return []

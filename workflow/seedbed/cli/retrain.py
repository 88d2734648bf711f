"""`seedbed retrain`."""

from argparse import Namespace

from seedbed.cli.experiment import chosen_runs, experiment_of, is_chosen, writing_to
from seedbed.errors import UserError
from seedbed.plan.decisions import FilledSlot, Round, known_rounds
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.runs import RunName
from seedbed.plan.templates import SearchChoice
from seedbed.records import from_plain
from seedbed.steps.remove_runs import remove_runs
from seedbed.tuning.plan.rounds import Search


def retrain(arguments: Namespace) -> None:
    """Has the next `snakemake` train ended runs and crashed trials again. Their results move to `replaced/`."""
    if not (arguments.env or arguments.agent or arguments.seed or arguments.crashed):
        raise UserError("Say which runs to train again, with --env, --agent, --seed or --crashed.")
    plan = plan_experiment(experiment_of(arguments))
    with writing_to(plan):
        chosen = [] if arguments.crashed else chosen_runs(plan, arguments)
        runs = remove_runs(plan, [run for run in chosen if not plan.needs_training(run)])
        trials = {search.title: _reopen(plan, search, arguments) for search in plan.searches}
    if not runs and not any(trials.values()):
        what = "No trial that crashed" if arguments.crashed else "No run that has ended"
        raise UserError(f"{what} fits that choice. `seedbed status` lists the runs.")
    if runs:
        print(f"The next snakemake trains {runs} runs again.")
    for title, count in trials.items():
        if count:
            print(
                f"{title}: the next snakemake trains {count} crashed trials again, and the search goes on from there."
            )


def _reopen(plan: Plan, search: Search, arguments: Namespace) -> int:
    """Takes back the decisions that followed a crash. Gives the number of runs that crashed."""
    rounds = known_rounds(search, plan.layout.folder)
    crashed = [
        (each.number, slot)
        for each, after in zip(rounds, [*rounds[1:], None], strict=False)
        for slot in _crashed_in(search, each, after)
        if is_chosen(RunName(slot.options.env, search.agent, slot.spec.seed), arguments)
    ]
    if not crashed:
        return 0
    for _, slot in crashed:
        slot.forget_crash()
    # The last goes first, so that a kill leaves a search that has only come less far.
    for each in reversed(rounds[crashed[0][0] + 1 :]):
        each.copy.unlink(missing_ok=True)
        each.file.unlink(missing_ok=True)
    return len({slot.run.fingerprint for _, slot in crashed})


def _crashed_in(search: Search, played: Round, after: Round | None) -> list[FilledSlot]:
    """By the decision after the round, since `seedbed clean` may have taken the runs' own records."""
    if after is None:
        return [slot for slot in played.filled.values() if slot.crash()]
    assignments = from_plain(played.choice, SearchChoice).state.assignments
    observations = from_plain(after.choice, SearchChoice).state.observations
    failed = [each.assignment for each in observations if each.failure == "crashed"]
    positions = [position for position, assignment in enumerate(assignments) if assignment in failed]
    names = [search.slot_name(played.number, each, env) for each in positions for env in range(len(search.envs))]
    return [played.filled[name] for name in names if name in played.filled]

"""How far each of a plan's runs has come, for `seedbed status` and `seedbed watch`. It changes no file."""

from collections.abc import Iterator
from dataclasses import dataclass

from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import Plan
from seedbed.plan.runs import ImportedRun, RunName, TrainedRun
from seedbed.results.finished import finished_run
from seedbed.results.record import ImportedRecord, read_run_record
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.status import ENDED, Status
from seedbed.store.status import RunStatus, ended_status, run_status


@dataclass(frozen=True)
class StatusRow:
    name: RunName
    status: RunStatus
    # Why `snakemake` would train the run; None if it would not.
    reason: str | None = None
    budget: int | None = None


def trained_row(plan: Plan, run: TrainedRun) -> StatusRow:
    finished = finished_run(run.stored, plan.layout.run(run.name.key))
    found = ended_status(finished.outcome, None) if finished and not finished.is_in_store else run_status(run.stored)
    return StatusRow(run.name, found, _reason(found), run.spec.steps)


def _reason(found: RunStatus) -> str | None:
    if found.state in ENDED:
        return None
    return found.error or "not finished"


def trial_rows(plan: Plan) -> Iterator[StatusRow]:
    """The trials of each search's present round."""
    folder = plan.layout.folder
    for search in plan.searches:
        rounds = known_rounds(search, folder) if search.last_choice(folder) is None else []
        for filled in rounds[-1].filled.values() if rounds else []:
            found = run_status(filled.run)
            name = RunName(filled.options.env, filled.options.agent, filled.spec.seed)
            yield StatusRow(name, found, _reason(found) if filled.needs_training() else None, filled.spec.steps)


def waiting_rows(plan: Plan) -> Iterator[StatusRow]:
    """The runs that wait for a search or for another stage."""
    for template in plan.deferred:
        for seed in template.seeds:
            if template.run(plan.layout.folder, seed) is None:
                awaited = f"starts from {template.upstream.agent}" if template.upstream else "waits for its search"
                yield StatusRow(template.name(seed), RunStatus(Status.PENDING), awaited, template.spec.steps)


def imported_row(plan: Plan, run: ImportedRun) -> StatusRow:
    published = read_run_record(plan.layout.run(run.name.key))
    if isinstance(published, ImportedRecord):
        return StatusRow(run.name, RunStatus(Status.IMPORTED, published.steps))
    return StatusRow(run.name, RunStatus(Status.TO_IMPORT, None))


def member_rows(plan: Plan, planned: PlannedGame) -> Iterator[StatusRow]:
    game, layout = planned.game, plan.layout
    record = planned.published_record(layout)
    if record and record.rounds == planned.rounds:
        known = {f"{run.role}/{run.member}": ended_status(run, run.latest_return) for run in record.runs}
    else:
        rounds = known_rounds(planned, layout.folder, planned.rounds)
        known = {name: run_status(slot.run) for each in rounds for name, slot in each.filled.items()}
    for number in range(planned.rounds + 1):
        for slot in planned.slots(layout.folder, number):
            found = known.get(slot.name, RunStatus(Status.PENDING))
            yield StatusRow(RunName(game.name, slot.name, game.seed), found, _reason(found))

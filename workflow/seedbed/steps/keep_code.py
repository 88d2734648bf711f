"""Copies the user's code into the store as a command starts."""

from pathlib import Path

from seedbed.plan.code import CodePlanner
from seedbed.plan.graph import JobGraph
from seedbed.plan.precheck import imported_in_precheck
from seedbed.results.commands import CommandCode, record_command, set_snapshot
from seedbed.usercode.versions import Version, Versions


def keep_code(graph: JobGraph) -> None:
    """Stores the plan's snapshot and versions, and tells the command's jobs of them."""
    plan = graph.plan
    planner = plan.code
    if planner.as_of is not None:
        planner.store_commits(planner.copies)
        set_snapshot(plan.layout, planner.as_of.snapshot)
        return
    planner.read_remaining_files(also=imported_in_precheck(plan))
    snapshot = store_snapshot(planner)
    new = {each.use.key: each.new for each in planner.planned if each.new}
    store_versions(planner, plan.experiment.store, new)
    if snapshot is not None:
        record_command(
            plan.layout, CommandCode(snapshot, {each.use.key: each.use.code_hash for each in planner.planned})
        )
    set_snapshot(plan.layout, snapshot)


def store_snapshot(planner: CodePlanner) -> str | None:
    """Stores all that the planner has read, and returns the snapshot's name."""
    present = planner.present
    # `seedbed clean` has then either ended, or will see that this command runs.
    with Versions(planner.copies.folders[0].parent).locked():
        planner.store_commits(planner.copies)
        for file in present.files.values():
            planner.copies.add(file, present.contents[file.sha256])
    return planner.copies.add_snapshot(present.files.values())


def store_versions(planner: CodePlanner, store: Path, new: dict[str, Version]) -> None:
    """Adds versions of the user's code to the store: the new ones, and those that only the results still have.

    :param new: by the `key` of their use.
    """
    versions = Versions(store)
    for planned in planner.planned:
        lineage, name = planned.use.lineage, planned.use.code_hash
        # What `seedbed clean` has dropped comes back only if it is planned.
        wanted = [each for each in planned.known if each.code_hash == name or not each.follows_from_source]
        wanted += filter(None, [new.get(planned.use.key)])
        present = versions.of(lineage)
        if all(version in present for version in wanted):
            continue
        with versions.editing(lineage) as stored:
            for version in wanted:
                if version.code_hash not in stored:
                    stored[version.code_hash] = version
                    planner.copies.take_files(planner.copies, version.files)

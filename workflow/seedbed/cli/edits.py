"""Names and shows the edits to the user's code that would train runs again."""

import difflib
from importlib.util import decode_source

from seedbed.cli.earlier_code import runs_of_earlier_code
from seedbed.config.fingerprint import CODE_CHANGED
from seedbed.errors import truncated_list
from seedbed.plan.code import Edit
from seedbed.plan.plan import Plan
from seedbed.plan.runs import TrainedRun
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.usercode.sources import SourceFile


def edits_since_run(plan: Plan, run: TrainedRun) -> list[Edit] | None:
    """None if the run has never begun with other code. Empty if no copy of that is kept."""
    earlier = next(runs_of_earlier_code(plan, run), None)
    if earlier is None:
        return None
    return plan.code.edits_since(plan.code.of(run.options.code), earlier.spec.code_hash)


def edits_since_game(plan: Plan, game: PlannedGame) -> list[Edit]:
    edits = []
    for role in game.game.roles:
        planned = plan.code.of(role.options.code)
        if planned.new and planned.known:
            edits += plan.code.edits_since(planned, plan.code.earlier_names(planned)[0])
    return list(dict.fromkeys(edits))


def describe_edits(edits: list[Edit]) -> str:
    if not edits:
        return f"{CODE_CHANGED}, or `seedbed upgrade --yes` asked for it"
    what = "your data changed" if all(edit.is_data for edit in edits) else CODE_CHANGED
    return f"{what}: {truncated_list(edit.path for edit in edits)}"


def as_diff(plan: Plan, edit: Edit) -> str:
    """The edit as a unified diff."""
    before, after = _lines(plan, edit.before), _lines(plan, edit.after)
    if edit.is_data or before is None or after is None:
        return f"{edit.path} has changed, and there is no earlier text to show."
    return "\n".join(difflib.unified_diff(before, after, f"stored/{edit.path}", edit.path, lineterm=""))


def _lines(plan: Plan, file: SourceFile | None) -> list[str] | None:
    if file is None:
        return []
    content = plan.code.copies.content(file) if file.has_copy else None
    return None if content is None else decode_source(content).splitlines()

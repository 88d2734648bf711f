"""Makes the tables and figures again in a draft, as its reader will, and so proves that the draft is whole."""

import re
import subprocess
import sys
from collections.abc import Callable
from io import StringIO
from pathlib import Path

from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.settings import CONFIG
from seedbed.config.experiment import load_experiment
from seedbed.errors import UserError, truncated_list
from seedbed.failures import FailedError
from seedbed.importers.discovery import MERGED_NAME
from seedbed.plan.decisions import is_settled, known_rounds
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import Decide
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.publishing import publishing_jobs
from seedbed.plan.remaining import jobs_before_tables, unfinished
from seedbed.process.calls import in_new_process
from seedbed.results.folder import copied_files, write_format
from seedbed.results.layout import Layout
from seedbed.results.manifests import add_to_manifest
from seedbed.steps.decide import decide
from seedbed.steps.draw import draw
from seedbed.steps.publish import publish
from seedbed.steps.start import register_runs

_MOST_LINES_SHOWN = 25
# A line of the table of jobs that a dry run prints. A module puts its name before its rules'.
_TRAINING_JOBS = re.compile(r"^(\w+_)?train(_slot)? +\d+$", re.MULTILINE)
_HINT = "If it lacks a file, add `--include PATH`, and if it lacks a model, `--models`."


def _redraw_here() -> None:
    """The work of a process whose working directory is the draft."""
    plan = plan_experiment(load_experiment([CONFIG]))
    write_format(plan.layout)
    for manifest, files in copied_files(plan.layout):
        add_to_manifest(plan.layout, manifest, files)
    register_runs(JobGraph(plan))
    graph = _publish(plan)
    for test in plan.sequential_tests:
        while not is_settled(test, rounds := known_rounds(test, plan.layout.folder)):
            decide(Decide(str(plan.layout.folder), test, len(rounds)))
            graph = _publish(plan)
    if waiting := unfinished(graph):
        raise UserError(f"{truncated_list(waiting)} would train again.")
    draw(publishing_jobs(plan), with_videos=False)


def _publish(plan: Plan) -> JobGraph:
    graph = JobGraph(plan)
    if graph.to_train:
        raise UserError(f"{truncated_list(run.name.key for run in graph.to_train.values())} would train again.")
    publish(jobs_before_tables(graph))
    return graph


def redraw(draft: ArchiveDraft, original: Layout, renamed: Callable[[str], str]) -> None:
    """Adds what that publishes to the draft. Unlike the original's, it names none of the author's paths.

    :param renamed: gives a text with the fingerprints that the runs have in the draft
    """
    try:
        in_new_process(_redraw_here, StringIO(), cwd=draft.folder)
    except FailedError as error:
        raise _refusal(draft, "its tables and figures cannot be made", str(error)) from None
    tables = {path.relative_to(each.tables) for each in (original, draft.layout) for path in each.tables.rglob("*.csv")}
    differing = [
        name for name in sorted(tables) if not _are_alike(original.tables / name, draft.layout.tables / name, renamed)
    ]
    if differing:
        raise UserError(
            f"{original.tables}: the config and the runs do not give {truncated_list(differing)} as it is there. "
            "Run `seedbed report`, look at the results, and try again."
        )
    layout = draft.layout
    left_out = {layout.work, layout.live, layout.tensorboard, layout.folder / "logs"}
    for path in layout.folder.rglob("*"):
        is_run_events = path.name == MERGED_NAME and path.is_relative_to(layout.runs)
        if left_out.isdisjoint(path.parents) and not is_run_events and path != layout.commands:
            draft.add([path])


def _are_alike(original: Path, redrawn: Path, renamed: Callable[[str], str]) -> bool:
    if not (original.exists() and redrawn.exists()):
        return False
    return renamed(original.read_text("utf-8", "replace")) == redrawn.read_text("utf-8", "replace")


def check_own_rules(draft: ArchiveDraft) -> None:
    """A dry run shows that the user's Snakefile has its inputs, and means the packed config."""
    command = [sys.executable, "-m", "snakemake", "--dry-run", "--cores", "1", "--quiet", "rules"]
    ended = subprocess.run(
        command,
        cwd=draft.folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if ended.returncode != 0:
        last_lines = ended.stdout.splitlines()[-_MOST_LINES_SHOWN:]
        raise _refusal(draft, "`snakemake --dry-run` fails", "\n".join(last_lines))
    if _TRAINING_JOBS.search(ended.stdout):
        raise UserError(
            "No archive was written, since its Snakefile would train runs. If the Snakefile changes the config, "
            "move those changes into config.yaml."
        )


def _refusal(draft: ArchiveDraft, failure: str, details: str) -> UserError:
    details = details.replace(str(Path(draft.folder).resolve()), "ARCHIVE")
    return UserError(f"No archive was written, since {failure} in it. {_HINT}\n{details}")

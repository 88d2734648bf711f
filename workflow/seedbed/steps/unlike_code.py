"""Names the runs of one agent that trained with unlike code, which only a `code_version` allows."""

from pathlib import Path

from msgspec import UNSET

from seedbed.errors import truncated_list
from seedbed.plan.jobs import RunJobs
from seedbed.plan.runs import StoredSource
from seedbed.results.record import TrainedRecord, read_run_record, retrain_command
from seedbed.stats.runs.run_data import RunData
from seedbed.usercode.copies import Copies
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.syntax import read_any_syntax
from seedbed.usercode.versions import CodeScope


def warn_of_unlike_code(jobs: list[RunJobs], runs: list[RunData]) -> None:
    """Gives a warning to each run whose code differs from the first run's. All are of one agent on one env."""
    first: dict[str, tuple[str, int]] = {}
    for job, run in zip(jobs, runs, strict=False):
        if run.spec is None or not run.spec.code_version:
            continue
        others, hashes = {}, _syntax_hashes(job)
        if unlike := _unlike_commit(job, hashes):
            run.warnings = [
                *run.warnings,
                f"Its code differs from the commit that `code` names in {truncated_list(unlike)}, and `code_version` "
                f"has kept it. To train the commit's, run `{retrain_command(run.env, run.agent)}`.",
            ]
        for path, content in hashes.items():
            earlier, seed = first.setdefault(path, (content, run.spec.seed))
            if content != earlier:
                others[path] = seed
        if others:
            seeds = sorted(set(others.values()))
            run.warnings = [
                *run.warnings,
                f"Its code differs from that of seed {truncated_list(seeds)} in {truncated_list(sorted(others))}"
                f", under the same `code_version` ({', '.join(run.spec.code_version)}), and they are averaged together."
                f" If that changes training, change the label, or run `{retrain_command(run.env, run.agent)}`. "
                "`code: {git: REV}` keeps an agent on its old code.",
            ]


def _syntax_hashes(jobs: RunJobs) -> dict[str, str]:
    """Of the files that the run imported, without the writers' and those whose edits were accepted."""
    merge = jobs.merge
    record, copies = read_run_record(merge.layout.run(merge.key)), Copies(merge.layout.folder, Path(merge.store))
    if not isinstance(record, TrainedRecord) or not record.code or not copies.has_snapshot(record.code):
        return {}
    scopes = merge.source.code.scopes if isinstance(merge.source, StoredSource) and merge.source.code else {}
    accepted = {path for edit in record.accepted_edits for path in edit.files}
    hashes = {}
    for file in copies.snapshot(record.code):
        if file.path not in accepted and scopes.get(file.path) != CodeScope.WRITERS:
            hashes[file.path] = _syntax_hash(file, copies)
    return hashes


def _unlike_commit(jobs: RunJobs, hashes: dict[str, str]) -> list[str]:
    """The agent's files that the run had with other content than its commit has."""
    use = jobs.merge.source.code if isinstance(jobs.merge.source, StoredSource) else None
    copies = Copies(Path(jobs.merge.store))
    if use is None or use.commit is UNSET or not copies.has_snapshot(use.commit.snapshot or ""):
        return []
    files = [file for file in copies.snapshot(use.commit.snapshot) if use.scopes.get(file.path) == CodeScope.AGENT]
    return [file.path for file in files if file.path in hashes and hashes[file.path] != _syntax_hash(file, copies)]


def _syntax_hash(file: SourceFile, copies: Copies) -> str:
    content = copies.content(file) if file.has_copy else None
    return file.sha256 if content is None else read_any_syntax(content, file.path).hash

"""How the user's code enters the plan: which version of it each agent on each env has, or begins."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import count
from pathlib import Path

from msgspec import UNSET, UnsetType

from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.fingerprint import digest, fingerprint
from seedbed.config.requests import EvaluationRequest
from seedbed.config.schema.trackers import own_writers
from seedbed.config.spec import RunSpec, split_call
from seedbed.config.validation import ConfigError
from seedbed.plan.commits import committed_code, syntax_hash
from seedbed.results.commands import CommandCode, earlier_commands
from seedbed.results.finished import is_finished
from seedbed.results.layout import Layout, run_key
from seedbed.store.run import StoredRun
from seedbed.usercode.committed import CommittedCode, committed_files
from seedbed.usercode.copies import Copies
from seedbed.usercode.data import data_now
from seedbed.usercode.present import Module, PresentCode, hash_of_modules
from seedbed.usercode.scripts import script_closure
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.versions import CodeScope, CodeUse, CommitUse, SourceHashes, Version, Versions, lineage_of


@dataclass(frozen=True)
class PlannedCode:
    """The version of the code that an agent on an env, a role or a test is planned with."""

    use: CodeUse
    # With its `code_hash`. A test's has the test's env.
    spec: RunSpec
    # The files that reading the source finds now.
    present: SourceHashes
    # Those of the lineage that the store or the results have.
    known: list[Version]
    # The version to store, if none of those fits.
    new: Version | None
    # Whether the config names any code of the user's for it that may lead to files which count.
    may_import: bool
    # Where its files are read: the disk, or the agent's commit.
    source: PresentCode
    pairing: Pairing

    @property
    def version(self) -> Version | None:
        return self.new or self.named(self.use.code_hash)

    def named(self, code_hash: str | None) -> Version | None:
        return next((version for version in self.known if version.code_hash == code_hash), None)


@dataclass(frozen=True)
class Edit:
    """A file that differs between a version and the present. One that was added or deleted lacks one of the two."""

    path: str
    before: SourceFile | None
    after: SourceFile | None
    is_data: bool = False


class CodePlanner:
    """Finds the versions of one plan. `as_of` takes those of an earlier command, whatever has been edited since."""

    def __init__(self, experiment: Experiment, as_of: CommandCode | None = None) -> None:
        self.as_of = as_of
        self.present = PresentCode()
        self.copies = Copies(experiment.store, experiment.folder)
        self._by_key: dict[str, PlannedCode] = {}
        self._by_lineage: dict[str, list[PlannedCode]] = {}
        self._experiment = experiment
        self.data_now = cache(data_now)

    @property
    def planned(self) -> list[PlannedCode]:
        return list(self._by_key.values())

    def for_pairing(self, pairing: Pairing, spec: RunSpec) -> PlannedCode:
        """`spec` is the pairing's, with all but its `code_hash`."""
        source = self.present
        commit: CommitUse | UnsetType = UNSET
        if pairing.commit:
            source, commit = committed_code(pairing, spec, self.present)
        closure = source.import_closure
        everything = closure(spec.import_paths()) | script_closure(source, spec.program_words())
        writers = closure(path for path, _ in map(split_call, own_writers(pairing.settings.writers)))
        scopes = dict.fromkeys(writers, CodeScope.WRITERS) | dict.fromkeys(everything, CodeScope.AGENT)
        scopes |= dict.fromkeys(closure(_env_paths(spec, pairing)), CodeScope.ENV)
        labels = {CodeScope.ENV: pairing.env.code_version, CodeScope.AGENT: pairing.settings.code_version}
        counted = [scope for scope, label in labels.items() if not label]
        modules = everything | writers
        by_path: dict[str, CodeScope] = {}
        if spec.code_version or CodeScope.WRITERS in scopes.values():
            # A script may be a module too.
            for name, scope in sorted(scopes.items(), key=lambda item: item[1]):
                by_path.setdefault(modules[name].file.path, scope)

        present = _source_hashes({name: module for name, module in everything.items() if scopes[name] in counted})
        # Beside a label, a first version needs no name of its own.
        first_name = None if spec.code_version else present.hash
        has_code = bool((everything or spec.program_words()) and counted)
        use = CodeUse(lineage_of(spec), first_name, counted, by_path, commit=commit)
        return self._plan(PlannedCode(use, spec, present, self._known(use.lineage), None, has_code, source, pairing))

    def for_test(self, run: PlannedCode, request: EvaluationRequest) -> EvaluationRequest:
        """The request with the hash of the code that it reaches and training does not."""
        use = run.use.for_test(request)
        if use is None:
            return request
        # A loader's version holds all its code, since `seedbed.load` may find an older copy among the run's.
        of_training = set() if request.player else {file.path for file in run.present.found}
        reached = run.source.import_closure(request.import_paths())
        present = _source_hashes(
            {name: module for name, module in reached.items() if module.file.path not in of_training}
        )
        # An accepted edit is known to leave training as it was, and no more.
        first_name = digest([present.hash, use.edits]) if use.edits else present.hash
        wanted = replace(
            run,
            use=use.named(first_name, 0),
            spec=request.applied_to(run.spec),
            present=present,
            known=self._known(use.lineage),
            may_import=run.may_import or bool(reached),
        )
        return replace(request, code_hash=self._plan(wanted, is_test=True).use.code_hash)

    def of(self, use: CodeUse | None) -> PlannedCode:
        assert use is not None
        return self._by_key[use.key]

    def store_commits(self, copies: Copies) -> None:
        """Stores the snapshot of each commit that an agent runs."""
        for commit in {each.pairing.commit.id for each in self.planned if each.pairing.commit}:
            files = committed_files(commit, Path.cwd())
            for file, content in files.items():
                copies.add(file, content)
            copies.add_snapshot(files)

    def _plan(self, wanted: PlannedCode, is_test: bool = False) -> PlannedCode:
        """Finds the known version of the user's code that the present files match, or else plans a new one.

        :param wanted: its use's `code_hash` names a new version, unless a known one already has that name.
        """
        use, spec, known, new = wanted.use, wanted.spec, wanted.known, None
        # Other agents may have the same settings, and the same commit or another.
        others = self._by_lineage.setdefault(use.lineage, [])
        begun = [each.new for each in others if each.new and each.use.key != use.key]
        if self.as_of is not None:
            name = self._name_as_of(self.as_of, use, wanted.may_import, is_test)
        elif len(others) > 1 and use.key in self._by_key:
            name, new = self.of(use).use.code_hash, self.of(use).new
        else:
            taken = [each.use.code_hash for each in others if not self._may_share(wanted, each, is_test)]
            name, new = self._choose(wanted, begun, taken)
        edits = max((len(version.edits) for version in known if version.code_hash == name), default=0)
        if not is_test:
            spec = replace(spec, code_hash=name)
        planned = replace(wanted, use=use.named(name, edits), spec=spec, new=new)
        if self._by_key.setdefault(use.key, planned) is planned:
            others.append(planned)
        return planned

    def _choose(
        self, wanted: PlannedCode, begun: list[Version], taken: list[str | None]
    ) -> tuple[str | None, Version | None]:
        """The name of the version to use, and the version if it is new.

        :param begun: the new versions that other agents have in the lineage.
        """
        versions = [*wanted.known, *begun]
        if fitting := self._newest_that_fits([each for each in versions if each.code_hash not in taken], wanted):
            return fitting.code_hash, fitting if fitting in begun else None
        name = self._free_name(wanted.use.code_hash, versions, wanted.present)
        closures = self._import_closures(wanted.spec, wanted.known)
        return name, Version(name, time.time(), [wanted.present], import_closures=closures)

    def _may_share(self, wanted: PlannedCode, other: PlannedCode, is_test: bool) -> bool:
        """Whether the code of two commits may have one version. Only a run that has ended shows all that it imports."""
        if wanted.use.key == other.use.key:
            return True
        if is_test:  # They share their training, so only a script's loader can differ.
            return other.new is None or not wanted.spec.program_words() or self._have_same_code(wanted, other)
        if CodeScope.AGENT not in wanted.use.counted and not self._have_same_code(wanted, other):
            raise ConfigError(
                f"{wanted.pairing.place}.code_version: is also that of {other.pairing.agent_name}, which has the same "
                "settings and other `code`, so they would share their runs. Change or remove the newer code's label."
            )
        if wanted.present.hash != other.present.hash:
            return True  # Only an accepted edit lets a version fit both.
        for pairing in (wanted.pairing, other.pairing):
            for seed in pairing.settings.seeds or []:
                spec = replace(
                    pairing.spec, depends_on=other.spec.depends_on, code_hash=other.spec.code_hash, seed=seed
                )
                published = Layout(self._experiment.folder).run(run_key(pairing.env_name, pairing.agent_name, seed))
                if is_finished(StoredRun(self._experiment.store / fingerprint(spec)), published):
                    return True
        return self._have_same_code(wanted, other)

    def _have_same_code(self, first: PlannedCode, second: PlannedCode) -> bool:
        """Whether no file differs that a run might use."""
        nearby = PresentCode()
        nearby.has_scripts = bool(first.spec.program_words())
        files: list[SourceFile] = []
        for each in (first, second):
            if each.use.commit is not UNSET:
                files += committed_files(each.use.commit.id, Path.cwd())
            else:
                nearby.read_project(skipped=[self._experiment.folder.parent, self._experiment.store])
        for file in [*files, *nearby.files.values()]:
            one, another = first.source.find(file), second.source.find(file)
            if one != another and not (
                one and another and syntax_hash(one, self.present) == syntax_hash(another, self.present)
            ):
                return False
        return True

    def _known(self, lineage: str) -> list[Version]:
        stored = Versions(self._experiment.store).of(lineage)
        published = Versions(self._experiment.folder).of(lineage)
        in_store = {version.created_at for version in stored}
        return stored + [version for version in published if version.created_at not in in_store]

    def _name_as_of(self, command: CommandCode, use: CodeUse, has_code: bool, is_test: bool) -> str | None:
        if use.key in command.code_hashes:
            return command.code_hashes[use.key]
        if not has_code or (is_test and command.snapshot is None):
            return None
        # Runs of the present code must not come into one table with that command's.
        return digest(["unplanned", command.snapshot])

    def _newest_that_fits(self, known: list[Version], wanted: PlannedCode) -> Version | None:
        outdated = {
            each.code_hash
            for each in known
            if not any(self._fits(each, hashes, wanted) for hashes in each.source_hashes)
        }
        outdated |= {each.code_hash for each in known if each.is_withdrawn}
        fitting = [version for version in known if version.code_hash not in outdated]
        # Runs that the user has just asked to keep come before those that the edit began.
        accepted = [version for version in fitting if version.edits]
        # A version whose runs never started fits any data.
        return max(reversed(accepted or fitting), key=lambda version: len(version.source_hashes[0].data), default=None)

    def _fits(self, version: Version, hashes: SourceHashes, wanted: PlannedCode) -> bool:
        if hashes.hash != wanted.present.hash:
            return False
        files = hashes.imported
        if isinstance(wanted.source, CommittedCode):
            files = hashes.files  # The env may have imported a file that the hash takes for the agent's alone.
            of_env = wanted.source.files_of_env(version)
            if any(file.path not in of_env and wanted.source.has_changed(file) for file in hashes.data):
                return False
        return not any(self._edits(wanted, version, files, [])) and not any(self.data_edits(hashes))

    def find(self, planned: PlannedCode, version: Version, file: SourceFile) -> SourceFile | None:
        """What has become of a version's file, or None if it is gone."""
        return self.sources(planned, version, file)[0].find(file)

    def sources(self, planned: PlannedCode, version: Version, file: SourceFile) -> list[PresentCode]:
        """Where a version's file is read now."""
        if isinstance(planned.source, CommittedCode) and not planned.spec.program_words():
            return planned.source.sources_of(version, file)
        return [planned.source]

    def _free_name(self, first_name: str | None, known: list[Version], present: SourceHashes) -> str | None:
        taken = {version.code_hash for version in known}
        if first_name not in taken:
            return first_name
        return next(name for number in count(1) if (name := digest([present.hash, number])) not in taken)

    def _import_closures(self, spec: RunSpec, known: list[Version]) -> dict[str, dict[str, str]]:
        """In a role's first version, a member's hash leaves out the scripted opponents that it never meets."""
        opponents = replace(spec, env_kwargs={"opponents": spec.env_kwargs.get("opponents")}).import_paths()
        if known or spec.code_version or opponents == replace(spec, env_kwargs={}).import_paths():
            return {}
        return {path: _syntax_hashes(self.present.import_closure([path])) for path in spec.import_paths()}

    def read_remaining_files(self, also: Iterable[SourceFile] = ()) -> None:
        """Reads all that the plan's runs might import, so that edits from now on cannot reach them."""
        versions = [version for planned in self.planned for version in planned.known]
        for file in {*also, *(file for version in versions for file in version.source_hashes[-1].imported)}:
            self.present.find(file)
        self.present.read_all_nearby(skipped=[self._experiment.folder.parent, self._experiment.store])

    # What has changed.

    @cached_property
    def commands(self) -> list[CommandCode]:
        return earlier_commands(Layout(self._experiment.folder))

    def earlier_names(self, planned: PlannedCode) -> list[str | None]:
        """The other versions that runs of this lineage may have, the experiment's latest first."""
        key = planned.use.key
        names = [command.code_hashes[key] for command in self.commands if key in command.code_hashes]
        names += [each.code_hash for each in reversed(planned.known) if self._may_be_earlier(planned, each)]
        return [name for name in dict.fromkeys(names) if name != planned.use.code_hash]

    def _may_be_earlier(self, planned: PlannedCode, version: Version) -> bool:
        """A commit's own files never change, so a version with others is another agent's."""
        source = planned.source
        if not isinstance(source, CommittedCode):
            return True
        edits = self.edits_since(planned, version.code_hash)
        return all(edit.is_data or not source.takes_from_commit(Path(edit.path)) for edit in edits)

    def edits_since(self, planned: PlannedCode, code_hash: str | None) -> list[Edit]:
        """Empty for a version of which the store has no record."""
        version = planned.named(code_hash)
        if version is None:
            return []
        hashes = version.source_hashes[-1]
        edits = self._edits(planned, version, hashes.files, planned.present.found) if hashes.files else []
        return sorted(
            [*{edit.path: edit for edit in edits}.values(), *self.data_edits(hashes)], key=lambda edit: edit.path
        )

    def data_edits(self, hashes: SourceHashes) -> Iterable[Edit]:
        for file in hashes.data:
            now = self.data_now(file)
            if now != file:
                yield Edit(file.path, file, now, is_data=True)

    def _edits(
        self, planned: PlannedCode, version: Version, before: list[SourceFile], found_now: list[SourceFile]
    ) -> Iterable[Edit]:
        unmatched = {file.path: file for file in found_now}
        sources = ((each, source) for each in before for source in self.sources(planned, version, each))
        for file, source in sources:
            now = source.find(file)
            if now is None:
                yield Edit(file.path, file, None)
                continue
            unmatched.pop(now.path, None)
            if not self.copies.are_alike(file, now, self.present.contents[now.sha256]):
                yield Edit(now.path, file, now)
        for file in unmatched.values():
            yield Edit(file.path, None, file)


def _env_paths(spec: RunSpec, pairing: Pairing) -> list[str]:
    """What the env's own keys name."""
    kwargs = {key: value for key, value in spec.env_kwargs.items() if key not in pairing.settings.env_kwargs}
    env = RunSpec("", env_id=spec.env_id, entry_point=spec.entry_point, team=spec.team)
    return replace(env, env_kwargs=kwargs, env_wrappers=spec.env_wrappers).import_paths()


def _syntax_hashes(modules: dict[str, Module]) -> dict[str, str]:
    return {name: module.syntax_hash for name, module in modules.items()}


def _source_hashes(modules: dict[str, Module]) -> SourceHashes:
    files = sorted({module.file for module in modules.values()}, key=lambda file: file.path)
    return SourceHashes(hash_of_modules(_syntax_hashes(modules)), files)

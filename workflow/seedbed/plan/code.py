"""How the user's code enters the plan: which version of it each agent on each env has, or begins."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import count

from seedbed.config.experiment import Experiment, Pairing
from seedbed.config.fingerprint import digest
from seedbed.config.requests import EvaluationRequest
from seedbed.config.schema.trackers import own_writers
from seedbed.config.spec import RunSpec, split_call
from seedbed.results.commands import CommandCode, earlier_commands
from seedbed.results.layout import Layout
from seedbed.usercode.copies import Copies
from seedbed.usercode.data import data_now
from seedbed.usercode.present import Module, PresentCode, hash_of_modules
from seedbed.usercode.scripts import script_closure
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.versions import CodeScope, CodeUse, SourceHashes, Version, Versions, lineage_of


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
        self._by_lineage: dict[str, PlannedCode] = {}
        self._experiment = experiment
        self.data_now = cache(data_now)

    @property
    def planned(self) -> list[PlannedCode]:
        return list(self._by_lineage.values())

    def for_pairing(self, pairing: Pairing, spec: RunSpec) -> PlannedCode:
        """`spec` is the pairing's, with all but its `code_hash`."""
        closure = self.present.import_closure
        everything = closure(spec.import_paths()) | script_closure(self.present, spec.program_words())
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
        return self._plan(CodeUse(lineage_of(spec), first_name, counted, by_path), spec, present, has_code)

    def for_test(self, run: PlannedCode, request: EvaluationRequest) -> EvaluationRequest:
        """The request with the hash of the code that it reaches and training does not."""
        use = run.use.for_test(request)
        if use is None:
            return request
        # A loader's version holds all its code, since `seedbed.load` may find an older copy among the run's.
        of_training = set() if request.player else {file.path for file in run.present.found}
        reached = self.present.import_closure(request.import_paths())
        present = _source_hashes(
            {name: module for name, module in reached.items() if module.file.path not in of_training}
        )
        # An accepted edit is known to leave training as it was, and no more.
        first_name = digest([present.hash, use.edits]) if use.edits else present.hash
        spec = request.applied_to(run.spec)
        planned = self._plan(use.named(first_name, 0), spec, present, run.may_import or bool(reached), is_test=True)
        return replace(request, code_hash=planned.use.code_hash)

    def of(self, use: CodeUse | None) -> PlannedCode:
        assert use is not None
        return self._by_lineage[use.lineage]

    def _plan(
        self, use: CodeUse, spec: RunSpec, present: SourceHashes, has_code: bool, is_test: bool = False
    ) -> PlannedCode:
        """Finds the known version of the user's code that the present files match, or else plans a new one.

        :param use: its `code_hash` names a new version, unless a known one already has that name.
        """
        known, new = self._known(use.lineage), None
        if self.as_of is not None:
            name = self._name_as_of(self.as_of, use, has_code, is_test)
        elif fitting := self._newest_that_fits(known, present):
            name = fitting.code_hash
        else:
            name = self._free_name(use.code_hash, known, present)
            new = Version(name, time.time(), [present], import_closures=self._import_closures(spec, known))
        edits = max((len(version.edits) for version in known if version.code_hash == name), default=0)
        if not is_test:
            spec = replace(spec, code_hash=name)
        planned = PlannedCode(use.named(name, edits), spec, present, known, new, has_code)
        self._by_lineage.setdefault(use.lineage, planned)
        return planned

    def _known(self, lineage: str) -> list[Version]:
        stored = Versions(self._experiment.store).of(lineage)
        published = Versions(self._experiment.folder).of(lineage)
        in_store = {version.created_at for version in stored}
        return stored + [version for version in published if version.created_at not in in_store]

    def _name_as_of(self, command: CommandCode, use: CodeUse, has_code: bool, is_test: bool) -> str | None:
        if use.lineage in command.code_hashes:
            return command.code_hashes[use.lineage]
        if not has_code or (is_test and command.snapshot is None):
            return None
        # Runs of the present code must not come into one table with that command's.
        return digest(["unplanned", command.snapshot])

    def _newest_that_fits(self, known: list[Version], present: SourceHashes) -> Version | None:
        outdated = {
            each.code_hash for each in known if not any(self._fits(hashes, present) for hashes in each.source_hashes)
        }
        outdated |= {each.code_hash for each in known if each.is_withdrawn}
        fitting = [version for version in known if version.code_hash not in outdated]
        # Runs that the user has just asked to keep come before those that the edit began.
        accepted = [version for version in fitting if version.edits]
        # A version whose runs never started fits any data.
        return max(reversed(accepted or fitting), key=lambda version: len(version.source_hashes[0].data), default=None)

    def _fits(self, hashes: SourceHashes, present: SourceHashes) -> bool:
        if hashes.hash != present.hash:
            return False
        return not any(self._edits(hashes.imported, [])) and not any(self.data_edits(hashes))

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
        lineage = planned.use.lineage
        names = [command.code_hashes[lineage] for command in self.commands if lineage in command.code_hashes]
        names += [version.code_hash for version in reversed(planned.known)]
        return [name for name in dict.fromkeys(names) if name != planned.use.code_hash]

    def edits_since(self, planned: PlannedCode, code_hash: str | None) -> list[Edit]:
        """Empty for a version of which the store has no record."""
        version = planned.named(code_hash)
        if version is None:
            return []
        hashes = version.source_hashes[-1]
        edits = self._edits(hashes.files, planned.present.found) if hashes.files else []
        return sorted([*edits, *self.data_edits(hashes)], key=lambda edit: edit.path)

    def data_edits(self, hashes: SourceHashes) -> Iterable[Edit]:
        for file in hashes.data:
            now = self.data_now(file)
            if now != file:
                yield Edit(file.path, file, now, is_data=True)

    def _edits(self, before: list[SourceFile], found_now: list[SourceFile]) -> Iterable[Edit]:
        unmatched = {file.path: file for file in found_now}
        for file in before:
            now = self.present.find(file)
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

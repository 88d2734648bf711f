"""Puts the steps that run the user's code on the right copies of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.store.guard import InputGuard
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun
from seedbed.usercode.commit_watch import watching_code
from seedbed.usercode.copies import Copies
from seedbed.usercode.present import is_as_hashed
from seedbed.usercode.versions import CodeUse, Version, Versions


@contextmanager
def training_code(run: StoredRun) -> Iterator[InputGuard]:
    """The code that the run was last planned with. The plan has found it to be the run's own, or as good."""
    store = run.folder.parent
    copies = Copies(store)
    earlier = copies.snapshot(run.imported_so_far()) if run.resume_step() else []
    with watching_code(copies, copies.snapshot(run.planned_snapshot()), run.options().code) as watch:
        yield InputGuard(watch, store, run.spec(), run.options().code, earlier)


@dataclass(frozen=True)
class EndedRunCode:
    """The code of a run that has ended, for a job that plays or publishes it."""

    store: Path
    # The experiment's results, which may be all that is left of it.
    results: Path | None
    use: CodeUse | None
    outcome: Outcome
    # The snapshot of the command that the job belongs to.
    commands: str | None

    @classmethod
    def in_store(cls, run: StoredRun) -> "EndedRunCode":
        return cls(run.folder.parent, None, run.options().code, run.require_result(), run.planned_snapshot())

    @property
    def copies(self) -> Copies:
        return Copies(self.store, *filter(None, [self.results]))

    def version(self) -> Version | None:
        return Versions(self.store).named(self.use) if self.use else None

    def publish(self) -> None:
        """Copies the run's code and its lineage to the results."""
        assert self.results is not None
        Copies(self.results).take_snapshot(self.copies, self.outcome.code)
        if self.use:
            Versions(self.store).publish(self.use.lineage, self.results)

    @contextmanager
    def playing(self, spec: RunSpec, request: EvaluationRequest) -> Iterator[None]:
        """Runs an evaluation on the run's own code.

        One with an env or a loader of its own gets the command's instead, to which an edit may have added that.
        """
        own = self.copies.snapshot(self.outcome.code)
        files = self.copies.snapshot(self.commands)
        if spec.code_hash and self.results and not own and not files and not is_as_hashed(spec):
            raise UserError(
                "There is no copy of the code that trained it, and your code has been edited since. "
                "Undo the edit, or run `seedbed accept`."
            )
        if not request.has_own_code:
            files += own
        use = (self.use.for_test(request) or self.use) if self.use else None
        with watching_code(self.copies, files, use, own) as watch:
            guard = InputGuard(watch, self.store, request.applied_to(spec), use, own)
            yield
            guard.confirm()

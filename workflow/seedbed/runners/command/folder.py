"""A run's working folder, in which the project's files appear, and from which nothing leads back into the project."""

import glob
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import seedbed
from seedbed.records import read_record_if_intact, write_record
from seedbed.runners.command import observer
from seedbed.runners.command.accesses import ScriptAccesses, read_journal
from seedbed.runners.command.mirror import MirrorBuilder, MirrorContent, Placed, own_entries
from seedbed.runners.command.packages import environment_of, script_versions
from seedbed.runners.command.placeholders import fill
from seedbed.runners.command.read_only import can_make_read_only
from seedbed.runners.command.seedbed_run import CHECKPOINT_FILE, LOG_FILE
from seedbed.runners.command.spec import FILES, CommandSpec
from seedbed.runners.interface import TrainingJob
from seedbed.usercode.commit_watch import CommitWatch
from seedbed.usercode.copies import Copies
from seedbed.usercode.importer import installed_importer
from seedbed.usercode.scripts import named_paths
from seedbed.usercode.sources import is_code

# Stands for `..` in the name of a file that the script wrote outside its working folder.
_UP = "_up"
_PLACED = "placed.json"
_LONGEST_WAIT = 60.0
# Recording may take one part in so many of the time.
_WAIT_PER_SECOND_SPENT = 200


class WorkingFolder:
    """Tells what the script wrote from what the project put there. `path` is the project's place in a mirror."""

    def __init__(self, job: TrainingJob) -> None:
        self.job = job
        self._spec = CommandSpec.of(job.run.spec())
        self._project = Path.cwd()
        self._files = job.run.folder.resolve() / FILES
        self._work = self._files.with_name("work")
        self._root = self._work / observer.MIRROR
        self._placed = read_record_if_intact(self._work / _PLACED, Placed)
        self._named = [self._absolute(path) for path in named_paths(self._spec.program_words())]
        self._required = [self._absolute(entry["path"]) for entry in self._spec.depends_on]
        self._copies = Copies(self._files.parents[1])
        self._accesses: ScriptAccesses | None = None
        self._is_protected = True
        self._started = self._next_poll = time.monotonic()

    @property
    def path(self) -> Path:
        return self._mirrored(Path(self._placed.project) if self._placed else self._project)

    def prepare(self, keeps_written: bool) -> dict[str, str]:
        """Fills the folder for a start of the script, and returns the environment variables that the script needs.

        :param keeps_written: if False, what earlier starts wrote moves to `set-aside/`.
        """
        self._collect()
        if not keeps_written and self._files.exists():
            aside = self._files.with_name("set-aside")
            shutil.rmtree(aside, ignore_errors=True)
            self._files.rename(aside)
        self._placed = self._build()
        write_record(self._work / _PLACED, self._placed)
        self._restore()
        self._accesses = ScriptAccesses(self._work, self._placed, self._copies, self._named, self._required)
        if self.job.guard is not None:
            self.job.guard.follow(self._accesses.so_far)
        own = Path(seedbed.__file__).resolve().parent
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        entries = [str(self._work), *(entry for entry in inherited if Path(entry, "seedbed").resolve() != own)]
        variables = {"PYTHONPATH": os.pathsep.join(entries), "PWD": str(self.path)}
        if (self.path / ".venv").exists():
            variables["UV_NO_SYNC"] = "1"  # `uv run` would point the project's venv at this run's copy of the code.
        return variables

    def protect(self) -> list[str]:
        """The linked data to make read-only for the script. Where that cannot be, `confirm` looks for changes."""
        assert self._placed is not None
        links = [path for path in self._placed.links if not self._work.is_relative_to(os.path.realpath(path))]
        self._is_protected = not links or can_make_read_only(links)
        return links if self._is_protected else []

    def localised(self, words: list[str]) -> list[str]:
        """The words, in which an absolute path of code leads to its copy, and a venv's program to the venv."""
        assert self._placed is not None
        found = []
        for word in words:
            if word.startswith("PYTHONPATH="):
                word = word.replace("=", f"={self._work}{os.pathsep}", 1)
            elif "/" in word and (path := self._absolute(word)) in self._named and environment_of(path):
                word = str(path)  # Caches go by a library's path, which must not differ between runs.
            elif os.path.isabs(word) and is_code(word) and os.path.realpath(word) in self._placed.copies:
                word = f"{self._root}{os.path.realpath(word)}"
            found.append(word)
        return found

    def written(self) -> list[Path]:
        """The files that the script has made or changed so far. It may be called while the script runs."""
        found = []
        for entry in own_entries(str(self._root), skips_links=True) if self._placed else ():
            with suppress(FileNotFoundError):
                if entry.is_file() and not self._is_placed(entry):
                    found.append(Path(entry.path))
        return found

    def name_of(self, file: Path) -> str:
        """A written file's path under `files/`."""
        return "/".join(_UP if part == ".." else part for part in os.path.relpath(file, self.path).split("/"))

    def poll(self) -> None:
        """Like `confirm`, while the script runs. A kill then cannot hide what a checkpoint was made with."""
        now = time.monotonic()
        if now >= self._next_poll:
            self.job.confirm_inputs()
            spent = time.monotonic() - now
            self._next_poll = now + max(min(now - self._started, _LONGEST_WAIT), _WAIT_PER_SECOND_SPENT * spent)

    def confirm(self) -> None:
        """Records the code and the data that the script has used. Raises UserError if its work must not be stored."""
        assert self._accesses is not None
        self._accesses.has_ended = True
        if not self._is_protected:
            self._accesses.require_unchanged_originals()
        self.job.confirm_inputs()

    def versions(self) -> dict[str, str]:
        """Of the script's interpreter and its packages, for the result. Call it before `finish`."""
        return script_versions(read_journal(self._work), self._named) | {"seedbed": seedbed.__version__}

    def finish(self) -> list[str]:
        """Leaves only what the script wrote, in `files/`, and lists it from the run's folder."""
        names = [self.name_of(file) for file in self.written()]
        self._collect()
        # A record is JSON, which cannot hold a name that is not UTF-8.
        return sorted(f"{FILES}/{name}" for name in names if name.encode(errors="replace").decode() == name)

    def _absolute(self, path: str | Path) -> Path:
        return Path(os.path.normpath(self._project / path))

    def _mirrored(self, path: Path) -> Path:
        return Path(f"{self._root}{path}")

    def _is_placed(self, entry: os.DirEntry[str]) -> bool:
        assert self._placed is not None
        return entry.stat().st_mtime_ns == self._placed.stamp

    def _build(self) -> Placed:
        project, store, copies = self._project, self._files.parents[1], self._copies
        watch = installed_importer()
        files = watch.files if isinstance(watch, CommitWatch) else copies.snapshot(self.job.run.planned_snapshot())
        snapshot = [file for file in files if file.has_copy]
        scripts = [path.resolve() for path in self._named if path.suffix in (".py", ".sh") and path.is_file()]
        outside = [path.parent for path in scripts if not path.is_relative_to(project) and not environment_of(path)]
        pattern = fill(self._spec.checkpoints or "", dict.fromkeys(self._spec.values(), "*"))
        earlier = [CHECKPOINT_FILE, LOG_FILE, *glob.glob(pattern, root_dir=project, recursive=True)]
        content = MirrorContent(
            tops=[project, *outside],
            code={str(file.places(project)[0]): copies.require_content(file) for file in snapshot},
            named=self._named,
            required=self._required,
            left_out=[*map(self._absolute, earlier), store],
            is_withheld=watch.withholds if isinstance(watch, CommitWatch) else lambda _: False,
        )
        self._root.mkdir(parents=True)
        shutil.copyfile(observer.__file__, self._work / "sitecustomize.py")
        (self._work / observer.JOURNAL).touch()
        stamp, shows_reads = _stamp(self._work / observer.STAMP)
        builder = MirrorBuilder(self._root, content, stamp)
        builder.build()
        return Placed(str(project), stamp, builder.copies, builder.links, shows_reads)

    def _collect(self) -> None:
        """Moves all that the script has made to `files/`, and deletes the mirror. A kill in between loses nothing."""
        for entry in list(own_entries(str(self._root), skips_links=False)) if self._placed else ():
            original = entry.path.removeprefix(str(self._root))
            if entry.is_symlink():
                is_own = os.readlink(entry.path) != original
            else:
                is_own = not os.path.exists(original) if entry.is_dir() else not self._is_placed(entry)
            if is_own:
                _move(entry, self._files / self.name_of(Path(entry.path)))
        (self._work / _PLACED).unlink(missing_ok=True)
        self._placed = None
        shutil.rmtree(self._work, ignore_errors=True)

    def _restore(self) -> None:
        """Moves what earlier starts have made into the mirror."""
        mirror = observer.Observer(str(self._work))
        for entry in list(own_entries(str(self._files), skips_links=False)):
            parts = [".." if part == _UP else part for part in Path(entry.path).relative_to(self._files).parts]
            target = os.path.normpath(self.path.joinpath(*parts))
            mirror.unlink_folders(target if entry.is_dir(follow_symlinks=False) else os.path.dirname(target))
            _move(entry, Path(target))
        shutil.rmtree(self._files, ignore_errors=True)


def _move(entry: os.DirEntry[str], target: Path) -> None:
    """Moves a file or a link. Of a folder it makes an empty one."""
    is_folder = entry.is_dir(follow_symlinks=False)
    (target if is_folder else target.parent).mkdir(parents=True, exist_ok=True)
    if not is_folder:
        os.replace(entry.path, target)


def _stamp(probe: Path) -> tuple[int, bool]:
    """Chooses a time that no later write can have, and says whether a read changes a file's time of access."""
    probe.write_text("stamp")
    stamp = probe.stat().st_mtime_ns - 1
    os.utime(probe, ns=(stamp, stamp))
    stamp = probe.stat().st_mtime_ns  # As the file system has rounded it.
    probe.read_text()
    return stamp, probe.stat().st_atime_ns != stamp

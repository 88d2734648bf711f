"""The input of each job. A job reads no config: it is handed one of these records, in a file named by its digest."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from seedbed.files import write_file
from seedbed.importers.discovery import MERGED_NAME
from seedbed.plan.decisions import Slot
from seedbed.plan.interim_analyses import SequentialTest
from seedbed.plan.runs import PlannedRun, Requests, RunName, Source, StoredSource, TrainedRun
from seedbed.plan.templates import DeferredRun, RunTemplate
from seedbed.records import Record, as_json, as_plain, from_plain
from seedbed.results.layout import GAME_RECORD, WORK_VERSION, Layout
from seedbed.results.manifests import Staging, staging
from seedbed.results.stamps import install_and_stamp, is_current
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.stats.study import Study
from seedbed.tuning.plan.rounds import Search

AnyDecider = PlannedGame | SequentialTest | Search | DeferredRun


class Job(Record, frozen=True, dict=True, tag=True):
    """What all jobs have. `rule` names the Snakemake rule that runs it."""

    rule: ClassVar[str]
    # results/NAME
    folder: str

    @cached_property
    def layout(self) -> Layout:
        return Layout(Path(self.folder))

    @cached_property
    def digest(self) -> str:
        # As the job will read itself from its file, where a default of 5 in a field for floats has become 5.0.
        as_read = from_plain(as_plain(self), type(self))
        text = f"{WORK_VERSION} {self.rule} {as_json(as_read)}"
        return hashlib.sha256(text.encode()).hexdigest()[:20]

    @property
    def key(self) -> str:
        """Tells the job from others of its rule: the value of the rule's wildcard."""
        return str(self.layout.jobs / self.digest)

    @property
    def input_file(self) -> Path:
        return self.layout.jobs / f"{self.digest}.json"

    @property
    def output(self) -> Path:
        """The first output of its rule. Here that is an empty marker, since the job's work goes to the store."""
        return self.layout.jobs / f"{self.digest}.{self.rule}"

    @property
    def log(self) -> Path:
        return self.layout.jobs / f"{self.digest}.log"

    def is_done(self) -> bool:
        """A job with a marker is planned only while its work is left to do."""
        return False

    def write_input(self) -> None:
        write_file(self.input_file, as_json(self))


class PublishingJob(Job, frozen=True):
    """A job that writes files whose paths never change, and a stamp that says that they are this job's."""

    @property
    def key(self) -> str:
        return ""

    @property
    def log(self) -> Path:
        return self.layout.log(self.rule, self.key)

    @property
    def stamp(self) -> Path:
        return self.layout.stamp(self.rule, self.key)

    @property
    def manifest(self) -> Path:
        return self.layout.manifest(self.rule, self.key)

    def is_done(self) -> bool:
        """Whether the files that are there now are the ones that this very job wrote."""
        return is_current(self.layout, self.stamp, self.digest)

    @contextmanager
    def publishing(self) -> Iterator[Staging]:
        """Wraps the job's work. A failure leaves the earlier files, and no stamp."""
        self.stamp.unlink(missing_ok=True)
        with staging(self.layout, self.manifest) as staged:
            yield staged
            install_and_stamp(staged, self.stamp, self.digest)


class ResolveConfig(PublishingJob, frozen=True):
    rule = "resolve_config"
    text: str
    # Their winners replace their agents' settings.
    searches: list[Search]
    # Those of tuned agents, each after its full agent's name.
    ablations: list[tuple[str, RunTemplate]]

    @property
    def output(self) -> Path:
        return self.layout.resolved_config


class RunJob(PublishingJob, frozen=True):
    """A job on one run."""

    name: RunName

    @property
    def key(self) -> str:
        return self.name.key


class MergeEvents(RunJob, frozen=True):
    rule = "merge_events"
    source: Source
    store: str

    @property
    def output(self) -> Path:
        return self.layout.run(self.key) / MERGED_NAME

    def export(self) -> "ExportCsv":
        """The job that follows this one."""
        return ExportCsv(self.folder, self.name, self.digest)


class ExportCsv(RunJob, frozen=True):
    rule = "export_csv"
    # The digest of the job before it. Later jobs have such fields too, so that a change reaches them all.
    merged: str

    @property
    def output(self) -> Path:
        return self.layout.run(self.key) / "scalars.csv"


class Evaluate(RunJob, frozen=True):
    rule = "evaluate"
    source: StoredSource
    requests: Requests
    # The env's `replay`.
    replay: bool = True

    @property
    def output(self) -> Path:
        return self.layout.scores(self.key)


class Decide(Job, frozen=True):
    rule = "decide"
    decider: AnyDecider
    round: int


class SlotJob(Job, frozen=True):
    """A job on whichever run a decision puts into a slot."""

    decider: AnyDecider
    round: int
    slot: str

    def planned_slot(self) -> Slot:
        [slot] = [slot for slot in self.decider.slots(self.layout.folder, self.round) if slot.name == self.slot]
        return slot


class TrainSlot(SlotJob, frozen=True):
    rule = "train_slot"

    def resources(self) -> dict[str, object]:
        return self.planned_slot().options.resources


class PublishSlot(SlotJob, frozen=True):
    rule = "publish_slot"


class PlayPayoffs(Job, frozen=True):
    rule = "play_payoffs"
    game: PlannedGame
    round: int
    share: int

    def resources(self) -> dict[str, object]:
        return self.game.game.roles[0].options.resources | {"threads": 1}


class ExportGame(PublishingJob, frozen=True):
    rule = "export_game"
    game: PlannedGame
    # Whether to publish an unfinished game as far as its rounds are complete.
    partial: bool = False

    @property
    def key(self) -> str:
        return self.game.key

    @property
    def output(self) -> Path:
        return self.layout.game(self.key) / GAME_RECORD


BatchMember = ResolveConfig | MergeEvents | ExportCsv | Evaluate | ExportGame


class PublishBatch(Job, frozen=True):
    """Small jobs that share a process."""

    rule = "publish_batch"
    jobs: list[BatchMember]


class RunJobs(Record, frozen=True):
    """The jobs that publish one run. An imported run has no evaluation."""

    merge: MergeEvents
    evaluate: Evaluate | None
    # The report names the runs that lack the policies which this asks for.
    save_every: int | None = None

    @classmethod
    def of(cls, folder: str, store: str, run: PlannedRun) -> "RunJobs":
        merge = MergeEvents(folder, run.name, run.source, store)
        if not isinstance(run, TrainedRun):
            return cls(merge, None)
        evaluate = Evaluate(folder, run.name, run.source, run.requests, run.options.replay)
        return cls(merge, evaluate, run.options.save_every)

    def in_order(self) -> list[BatchMember]:
        jobs: list[BatchMember] = [self.merge, self.merge.export()]
        if self.evaluate:
            jobs.append(self.evaluate)
        return jobs


class Aggregate(PublishingJob, frozen=True):
    rule = "aggregate"
    store: str
    study: Study
    runs: list[RunJobs]
    games: list[PlannedGame]
    # The runs that these add are not among `runs`, so the job is the same before and after they are known.
    sequential_tests: list[SequentialTest]
    deferred: list[RunTemplate]
    searches: list[Search]
    # Whether to take unfinished runs as far as they have come.
    partial: bool = False

    @property
    def output(self) -> Path:
        return self.layout.table("scores")


class Plot(PublishingJob, frozen=True):
    rule = "plot"
    aggregated: str
    # The hash of each `matplotlibrc` that Matplotlib may read.
    styles: list[str]
    partial: bool = False

    @property
    def output(self) -> Path:
        return self.layout.previews


class PaperPartJob(PublishingJob, frozen=True):
    """One figure or table of `paper/`."""

    section: ClassVar[str]
    name: str
    # The config's name, for messages.
    source: str
    # The config's `paper`, without the other figures and tables.
    paper: dict[str, Any]
    aggregated: str
    partial: bool

    @property
    def place(self) -> str:
        return f"paper.{self.section}.{self.name}"

    @property
    def key(self) -> str:
        return self.name

    @property
    def manifest(self) -> Path:
        return self.layout.manifest("paper_part", self.place)

    @property
    def error_file(self) -> Path:
        """Tells the report why the job has failed."""
        return self.input_file.with_suffix(".error")


class PaperFigureJob(PaperPartJob, frozen=True):
    rule = "paper_figure"
    section = "figures"
    formats: list[str]
    # The hash of each `matplotlibrc`, and of each module behind a function of the user's.
    styles: list[str]

    @property
    def output(self) -> Path:
        return self.layout.paper / f"{self.name}.pdf"


class PaperTableJob(PaperPartJob, frozen=True):
    rule = "paper_table"
    section = "tables"

    @property
    def output(self) -> Path:
        return self.layout.paper / f"{self.name}.tex"


class RecordVideos(PublishingJob, frozen=True):
    rule = "video"
    aggregated: str
    partial: bool = False

    @property
    def output(self) -> Path:
        return self.layout.videos_index


class Report(PublishingJob, frozen=True):
    rule = "report"
    plotted: str
    paper: list[PaperFigureJob | PaperTableJob]
    with_videos: bool
    partial: bool = False

    @property
    def output(self) -> Path:
        return self.layout.report

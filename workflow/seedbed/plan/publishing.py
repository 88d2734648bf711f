"""The jobs that turn a plan's runs into its published files. They follow from the plan, whatever has been done."""

import os
from dataclasses import dataclass
from pathlib import Path

from seedbed.config.experiment import Experiment
from seedbed.plan.jobs import (
    Aggregate,
    ExportGame,
    PaperFigureJob,
    PaperTableJob,
    Plot,
    PublishingJob,
    RecordVideos,
    Report,
    ResolveConfig,
    RunJobs,
)
from seedbed.plan.plan import Plan
from seedbed.store.inputs import content_hash


@dataclass(frozen=True)
class PublishingJobs:
    config: ResolveConfig
    # In the order of the plan's runs.
    runs: list[RunJobs]
    games: list[ExportGame]
    aggregate: Aggregate
    plot: Plot
    videos: RecordVideos | None
    report: Report

    @property
    def pictures(self) -> list[PublishingJob]:
        """The jobs between the tables and the report."""
        return [self.plot, *self.report.paper, *filter(None, [self.videos])]


def publishing_jobs(plan: Plan, partial: bool = False) -> PublishingJobs:
    """The jobs that write a plan's results, from the runs' folders to the report.

    :param partial: for a report on the runs that have ended. It has jobs of its own, so it never passes for the whole
        one.
    """
    folder, store = str(plan.layout.folder), str(plan.experiment.store)
    runs = [RunJobs.of(folder, store, run) for run in plan.runs]
    searches = list(plan.searches)
    aggregate = Aggregate(
        folder=folder,
        store=store,
        study=plan.study,
        runs=runs,
        games=list(plan.games),
        sequential_tests=list(plan.sequential_tests),
        deferred=list(plan.deferred),
        searches=searches,
        partial=partial,
    )
    plot = Plot(folder, aggregate.digest, [content_hash(file) for file in style_files()], partial)
    tuned_ablations = [
        (ablation.full_agent, template)
        for template in plan.deferred
        if (ablation := plan.study.ablations.get(template.agent)) and ablation.is_tuned
    ]
    with_videos = plan.experiment.config.video
    return PublishingJobs(
        config=ResolveConfig(folder, plan.resolved_config, searches, tuned_ablations),
        runs=runs,
        games=[ExportGame(folder, game) for game in plan.games],
        aggregate=aggregate,
        plot=plot,
        videos=RecordVideos(folder, aggregate.digest, partial) if with_videos else None,
        report=Report(folder, plot.digest, _paper(plan, plot), with_videos, partial),
    )


def paper_formats(experiment: Experiment) -> list[str]:
    return list(dict.fromkeys(["pdf", *experiment.config.analysis.formats]))


def _paper(plan: Plan, plot: Plot) -> list[PaperFigureJob | PaperTableJob]:
    paper, source = plan.experiment.config.paper, plan.experiment.source
    page = paper.model_dump(mode="json", exclude={"figures", "tables"})
    formats = paper_formats(plan.experiment)
    parts: list[PaperFigureJob | PaperTableJob] = []
    for name, figure in paper.figures.items():
        modules = plan.code.present.import_closure([figure.kind] if figure.is_custom else [])
        styles = [*plot.styles, *sorted(module.syntax_hash for module in modules.values())]
        alone = page | {"figures": {name: figure.model_dump(mode="json")}}
        parts.append(PaperFigureJob(plot.folder, name, source, alone, plot.aggregated, plot.partial, formats, styles))
    for name, table in paper.tables.items():
        alone = page | {"tables": {name: table.model_dump(mode="json")}}
        parts.append(PaperTableJob(plot.folder, name, source, alone, plot.aggregated, plot.partial))
    return parts


def style_files() -> list[Path]:
    """Each `matplotlibrc` in Matplotlib's order, found without the second that importing it takes."""
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    files = [Path("matplotlibrc")]
    if named := os.environ.get("MATPLOTLIBRC"):
        files += [Path(named), Path(named, "matplotlibrc")]
    files.append(Path(os.environ.get("MPLCONFIGDIR") or config_home / "matplotlib", "matplotlibrc"))
    return [file for file in files if file.is_file()]

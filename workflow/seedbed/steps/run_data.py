"""Reads runs and games for the aggregate step."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from seedbed.config.algorithms.ancestry import Modules
from seedbed.config.requests import EvaluationRequest
from seedbed.errors import UserError, truncated_list
from seedbed.importers.discovery import MERGED_NAME
from seedbed.info_keys import IS_SUCCESS, Reductions, reduction_of
from seedbed.logs.blocks import PointFile
from seedbed.logs.events.reader import read_windows
from seedbed.logs.segments import segment_windows
from seedbed.metrics import SUCCESS_TAGS, Metric
from seedbed.plan.jobs import Evaluate, RunJobs
from seedbed.plan.precheck import report_warnings
from seedbed.plan.runs import ImportedSource, StoredSource
from seedbed.records import as_plain, read_record, read_record_if_intact
from seedbed.results.layout import Layout, role_folder
from seedbed.results.record import (
    GameRecord,
    ImportedRecord,
    Original,
    TrainedRecord,
    read_run_record,
    retrain_command,
    trained_record,
)
from seedbed.results.scores import Scores
from seedbed.results.tables import read_table
from seedbed.runners.registry import policy_runner_for
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.stats.games import GameSeed
from seedbed.stats.runs.comparability import EnvIdentity
from seedbed.stats.runs.reductions import EnvReductions, InfoTags, comparable_means, tags_of
from seedbed.stats.runs.run_data import RunData, RunOrigin
from seedbed.stats.runs.series import Scalars
from seedbed.stats.runs.value_source import ValueSource
from seedbed.status import Status
from seedbed.store.result import CUT_SHARE, Outcome
from seedbed.store.state import LogsSoFar
from seedbed.store.status import run_status
from seedbed.usercode.copies import Copies


def env_reductions(runs: Iterable[RunJobs], layout: Layout, metrics: Iterable[Metric]) -> EnvReductions:
    """The reductions that count among these runs, which are all on one env and are judged by these metrics."""
    records: list[TrainedRecord] = []
    evaluations: list[Reductions] = []
    imported: list[tuple[int, Reductions]] = []
    for jobs in runs:
        record = read_run_record(layout.run(jobs.merge.key)) if jobs.merge.is_done() else None
        if isinstance(record, ImportedRecord):
            imported.append((0, record.reductions))  # Any run that the config trains goes before it.
        elif record is not None and record.foreign_logs is None:
            records.append(record)
        is_scored = jobs.evaluate is not None and jobs.evaluate.is_done()
        if is_scored and (scores := read_record_if_intact(layout.scores(jobs.merge.key), Scores)):
            evaluations += [each.reductions for each in scores.evaluations if each.reductions]
    found = EnvReductions.of([*imported, *((record.revision, record.reductions) for record in records)], evaluations)
    asks_for_success = any(metric.measure.tag in SUCCESS_TAGS for metric in metrics)
    # An env that tells of success under another name has not failed: the config names the wrong key.
    has_success = any("succe" in key.lower() or "solved" in key.lower() for key in found.curves)
    if not records or not asks_for_success or has_success:
        return found
    spec = records[0].run_spec()
    assumed = {IS_SUCCESS: reduction_of(spec.info, IS_SUCCESS)}
    is_users_env = spec.entry_point or spec.team or ":" in (spec.env_id or "") or spec.env_wrappers
    if not is_users_env or assumed[IS_SUCCESS].rule == "ignore":
        return found
    return EnvReductions(found.curves | assumed, found.evaluations | assumed, assumes_failure=True)


def load_run(jobs: RunJobs, layout: Layout, partial: bool, shared: EnvReductions) -> RunData:
    """The run as it is published. For a `partial` report, one that is not is taken as far as it has trained.

    :param shared: what `env_reductions` gave for its env.
    """
    merge, evaluate = jobs.merge, jobs.evaluate
    record = read_run_record(layout.run(merge.key)) if merge.is_done() else None
    is_scored = evaluate is None or evaluate.is_done()
    if not partial and (record is None or not is_scored):
        raise UserError(f"{layout.run(merge.key)}: is not as this command left it. Run the command again.")
    if record is None:
        run = _unpublished(jobs)
    elif isinstance(record, ImportedRecord):
        assert isinstance(merge.source, ImportedSource)
        run = imported_data(record, Scalars.of(PointFile(layout.points(merge.key))), merge.source, shared)
    else:
        run = _trained(record, Scalars.of(PointFile(layout.points(merge.key))))
        run = with_info_tags(run, record.reductions, shared)
        spec = record.run_spec()
        run.env_identity = EnvIdentity.of(evaluate.requests.final.applied_to(spec) if evaluate else spec)
        run.warnings = [*run.warnings, *report_warnings(Path(merge.store), spec, run.env)]
        if not layout.without_models.exists():
            run.warnings += _missing_policies(record, layout.run(merge.key), jobs.save_every)
    if run.spec and "." in run.spec.algo and (trained := trained_record(layout.run(merge.key))) and trained.code:
        run.modules = _modules(layout.folder.absolute(), trained.code)
    if evaluate is None or (run.spec and not evaluate.requests.final.is_played(run.spec)):
        return run
    final = evaluate.requests.final
    run = replace(run, final_episodes=final.episodes, final_deterministic=None if final.player else final.deterministic)
    if run.status != Status.FINISHED or not isinstance(record, TrainedRecord):
        return run
    if record.wrong_tags and any(request.model == "best" for request in evaluate.requests.all()):
        raise UserError(
            f"{merge.key}: `model: best` cannot count, as that model was chosen by wrong scores. "
            f"Remove it from the config, or run `{retrain_command(run.env, run.agent)}` and then snakemake."
        )
    return _with_scores(run, evaluate, record.reductions, shared) if is_scored else replace(run, status=Status.UNSCORED)


def imported_data(record: ImportedRecord, points: Scalars, source: ImportedSource, shared: EnvReductions) -> RunData:
    run = RunData(
        record.env,
        record.agent,
        record.seed,
        record.status,
        points,
        steps=record.steps,
        budget=record.steps,
        score=record.score,
        score_source=record.score_source,
        warnings=record.warnings,
        wall_spans=record.wall_spans,
        may_have_broken_off=not record.is_complete,
        steps_from=record.steps_from,
        counter=record.counter,
        tag_counters=record.tag_counters or {},
        score_measure=source.score,
    )
    run = _with_imported_info_tags(run, record.reductions, shared)
    return _with_original(run, record.original, Path(source.files[0].path)) if record.original else run


@lru_cache(maxsize=16)
def _modules(results: Path, snapshot: str) -> Modules:
    copies = Copies(results)
    files = [file for file in copies.snapshot(snapshot) if file.is_python] if copies.has_snapshot(snapshot) else []
    return {file.module: (Path(file.path).name, copies.content(file) or b"") for file in files if file.module}


def _with_original(run: RunData, original: Original, log: Path) -> RunData:
    """An import of a run that Seedbed trained, with what a trained run tells of itself."""
    trained, final = _trained(original.record, run.points), original.evaluation
    spec = original.record.run_spec()
    entry = (str(log.absolute().parents[2]), original.experiment, trained.env)
    run = replace(
        run,
        spec=spec,
        env_identity=EnvIdentity.of(final.applied_to(spec) if final else spec, entry),
        origin=trained.origin,
        trains=trained.trains,
        accepted_edits=trained.accepted_edits,
        imported_from=original.experiment,
    )
    if not original.is_altered:
        run = replace(run, budget=trained.budget, stop_reason=trained.stop_reason)
    if final and run.score_source and ValueSource.parse(run.score_source).is_an_evaluation:
        run.final_episodes, run.final_deterministic = final.episodes, None if final.player else final.deterministic
    return run


def _trained(record: TrainedRecord, points: Scalars) -> RunData:
    spec = record.run_spec()
    return RunData(
        record.env,
        record.agent,
        record.seed,
        record.status,
        points,
        steps=record.steps,
        budget=spec.steps,
        trains=spec.capabilities.trains,
        seconds=record.seconds,
        stop_reason=record.stop_reason,
        fingerprint=record.fingerprint,
        warnings=[*record.warnings, *(edit.sentence() for edit in record.accepted_edits if edit.forced)],
        accepted_edits=[edit.sentence() for edit in record.accepted_edits],
        origin=_origin(record),
        spec=spec,
        cut_episodes={"the evaluations during training": record.cut_episodes},
        wrong_tags=list(record.wrong_tags),
    ).with_foreign(record.foreign_logs)


def _missing_policies(record: TrainedRecord, folder: Path, save_every: int | None) -> list[str]:
    """A warning if the run trained, wholly or in part, before it had this `save_every`."""
    spec = record.run_spec()
    if save_every is None or not spec.capabilities.plays:
        return []
    missing = policy_runner_for(spec).missing_steps(spec, folder, save_every, record.steps)
    if not missing or record.status == Status.DIVERGED:
        return []
    return [
        f"It has no saved policy at step {truncated_list(missing)}, as it trained that far without `save_every: "
        f"{save_every}`. To get them, run `{retrain_command(record.env, record.agent)}` and then snakemake."
    ]


def with_info_tags(run: RunData, own: Reductions, shared: EnvReductions) -> RunData:
    info_tags = InfoTags() if run.foreign else InfoTags.of(run.tags, own, shared.curves)
    warnings = run.warnings + _unlike_reductions("curves", own, shared.curves, _retraining(run))
    if shared.assumes_failure and info_tags.flags:
        warnings.append(f"No episode on this env had {IS_SUCCESS} in its info, so all count as failures.")
    of_evaluations = {}
    for key, reduction in shared.evaluations.items():
        for tag in tags_of(key, reduction.rule, run.has_logged):
            # Seedbed's evaluation of a script is never taken from the script's tags.
            is_users_own = run.has_logged(tag) and key not in own and not run.foreign
            if not is_users_own:
                of_evaluations[tag] = reduction.name
    return replace(run, info_tags=info_tags, evaluation_reductions=of_evaluations, warnings=warnings)


def _with_imported_info_tags(run: RunData, own: Reductions, shared: EnvReductions) -> RunData:
    """All its values come from its logs, and its import may have renamed or dropped any tag."""
    counted = {key: reduction for key, reduction in shared.evaluations.items() if key in own}
    info_tags = InfoTags.of(run.tags, own, counted)
    info_tags = replace(info_tags, flags=[tag for tag in info_tags.flags if run.has_logged(tag)])
    warnings = run.warnings + _unlike_reductions("curves and scores", own, counted, "Give both envs the same `info`.")
    run = replace(run, info_tags=info_tags, evaluation_reductions=info_tags.reductions, warnings=warnings)
    if info_tags.set_apart.keys() & set((run.score_source or "").split()):
        return replace(run, score=None, score_source=None)
    return run


def _unlike_reductions(values: str, own: Reductions, shared: Reductions, fix: str) -> list[str]:
    """A warning if some of a run's values are set apart."""
    unlike = [
        f"{key} by {reduction.name}, not {shared[key].name}"
        for key, reduction in own.items()
        if reduction.name != shared.get(key, reduction).name
    ]
    if not unlike:
        return []
    return [f"Its {values} of some info keys are not joined with the others': it reduced {'; '.join(unlike)}. {fix}"]


def _retraining(run: RunData) -> str:
    return f"To join them, run `{retrain_command(run.env, run.agent)}` and then snakemake."


def _origin(outcome: Outcome) -> RunOrigin:
    git = as_plain(outcome.git) or {}
    return RunOrigin(outcome.versions, outcome.hardware, {name: str(value) for name, value in git.items()})


def _with_scores(run: RunData, evaluate: Evaluate, of_training: Reductions, shared: EnvReductions) -> RunData:
    scores = read_record(evaluate.layout.scores(evaluate.key), Scores)
    warnings = list(run.warnings)

    def means_of(request: EvaluationRequest) -> dict[str, float]:
        result = scores.result(request)
        if result is None:
            return {}
        known = result.reductions or of_training
        own = {key: reduction for key, reduction in known.items() if f"info/{key}" in result.means}
        warnings.extend(_unlike_reductions("final scores", own, shared.evaluations, _retraining(run)))
        return comparable_means(result.means, own, shared.evaluations)

    final = means_of(evaluate.requests.final)
    tests = {name: means_of(request) for name, request in evaluate.requests.tests.items()}
    best = means_of(evaluate.requests.best) if evaluate.requests.best else None
    cut = dict(run.cut_episodes)
    requests = {"the final evaluations": evaluate.requests.final}
    requests |= {f"the test {name}": request for name, request in evaluate.requests.tests.items()}
    for name, request in requests.items():
        cut[name] = round((scores.means(request) or {}).get(CUT_SHARE, 0) * request.episodes)
    return replace(run, final=final, best=best, tests=tests, cut_episodes=cut, warnings=list(dict.fromkeys(warnings)))


def _unpublished(jobs: RunJobs) -> RunData:
    name, source = jobs.merge.name, jobs.merge.source
    if not isinstance(source, StoredSource):
        return RunData(name.env, name.agent, name.seed, Status.FAILED, Scalars.none())
    stored = source.run
    status = run_status(stored)
    counted = stored.logs_so_far()
    points = Scalars(lambda: (window.points for window in segment_windows(stored.segments, counted, _ignore)))
    return RunData(
        name.env,
        name.agent,
        name.seed,
        Status.UNSCORED if status.state == Status.FINISHED else status.state,
        points,
        steps=status.steps,
        budget=status.steps or None,
        trains=not stored.has_ended() or stored.spec().capabilities.trains,
        fingerprint=stored.fingerprint,
        warnings=[status.error] if status.error else [],
    ).with_foreign((stored.read(LogsSoFar) or LogsSoFar()).foreign)


def _scalars_in(event_files: list[Path]) -> Scalars:
    present = list(filter(Path.exists, event_files))
    return Scalars(lambda: (window.points for file in present for window in read_windows(file, _ignore)))


def _ignore(warning: str) -> None:
    """Damage is reported by the step that publishes the logs. A run that still trains may end in half a record."""


def load_games(planned: list[PlannedGame], layout: Layout) -> list[GameSeed]:
    """The seeds of the games, as far as they are published."""
    published = [(each, record) for each in planned if (record := each.published_record(layout))]
    members: dict[str, dict[str, list[tuple[int, Reductions]]]] = {}
    for _, record in published:
        for member in record.runs:
            members.setdefault(record.name, {}).setdefault(member.role, []).append((member.revision, member.reductions))
    games = []
    for each, record in published:
        shared = {role: EnvReductions.of(runs, []).curves for role, runs in members.get(record.name, {}).items()}
        games.append(_game(each, record, layout, shared))
    return games


def _game(planned: PlannedGame, record: GameRecord, layout: Layout, shared: dict[str, Reductions]) -> GameSeed:
    """:param shared: the reductions that count, by role."""
    game, folder = planned.game, layout.game(planned.key)
    roles = []
    for role in game.roles:
        folders = [folder / role_folder(role.name, index, game.population) for index in range(game.population)]
        files = [each / MERGED_NAME for each in folders]
        points = _scalars_in(files)
        members = [run for run in record.runs if run.role == role.name]
        origin = _origin(members[0]) if members else None
        run = RunData(game.name, role.name, game.seed, Status.FINISHED, points, origin=origin)
        run.accepted_edits = [edit.sentence() for edit in record.accepted_edits]
        if not role.fixed:
            run.spec = role.spec
            own = {key: each for member in members for key, each in member.reductions.items()}
            # The members' points follow each other, so zeros cannot simply be put before them.
            run.info_tags = replace(InfoTags.of(points.series, own, shared.get(role.name, own)), flags=[])
        roles.append(run)
    return GameSeed(
        name=game.name,
        seed=game.seed,
        method=game.method,
        measure="return" if game.match["win"] is None else "win rate",
        finished=record.rounds == planned.rounds,
        warnings=[*record.warnings, *(edit.sentence() for edit in record.accepted_edits if edit.forced)],
        payoff=read_table(folder / "payoff.csv"),
        mixtures=read_table(folder / "mixtures.csv"),
        rounds=read_table(folder / "rounds.csv"),
        roles=roles,
    )

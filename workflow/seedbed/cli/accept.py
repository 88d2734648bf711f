"""`seedbed accept`: keeps the stored runs that differ from the config only in the user's code."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from msgspec.structs import replace

from seedbed.cli.earlier_code import runs_of_earlier_code
from seedbed.cli.experiment import chosen_runs, experiment_of, writing_to
from seedbed.errors import UserError, truncated_list
from seedbed.logs.segments import read_segments
from seedbed.plan.code import PlannedCode
from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.runs import TrainedRun
from seedbed.plan.templates import RunTemplate, known_runs
from seedbed.records import read_record_if_intact
from seedbed.results.finished import FinishedRun, finished_run
from seedbed.results.scores import Scores
from seedbed.runners.registry import policy_runner_for
from seedbed.smoke_test.comparing import published_points
from seedbed.smoke_test.replay import FinalScore, ReplayResult, ReplaySample, replay_check
from seedbed.steps.keep_code import store_snapshot, store_versions
from seedbed.store.evaluations import read_evaluation
from seedbed.store.reading import read_points, read_run
from seedbed.store.run import StoredRun
from seedbed.store.status import format_duration
from seedbed.usercode.versions import AcceptedEdit, SourceHashes, Version, Versions

# It may run on a login node.
_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class _EditedAgent:
    """An agent on an env, or a role, whose runs have an earlier version of the code."""

    label: str
    code: PlannedCode
    earlier_hash: str | None
    samples: list[ReplaySample]


def accept(arguments: Namespace) -> None:
    """Accepts the edit for all the chosen runs or for none, since a part of them could seem to win by it."""
    plan = plan_experiment(experiment_of(arguments))
    candidates = [*_agents(plan, arguments), *_deferred_agents(plan, arguments), *_roles(plan, arguments)]
    if not candidates:
        print("Nothing to accept: no stored run of that choice differs from the config in your code alone.")
        return
    with writing_to(plan):
        _check_and_record(plan, candidates, arguments)


def _check_and_record(plan: Plan, candidates: list[_EditedAgent], arguments: Namespace) -> None:
    planner = plan.code
    snapshot = store_snapshot(planner)
    print(_cost([sample for candidate in candidates for sample in candidate.samples], arguments.quick), flush=True)

    def replay_all(candidate: _EditedAgent) -> list[ReplayResult]:
        return [replay_check(sample, plan, candidate.code, snapshot, arguments.quick) for sample in candidate.samples]

    replays = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        for candidate, found in zip(candidates, pool.map(replay_all, candidates), strict=True):
            replays.append(found)
            for sample, replay in zip(candidate.samples, found, strict=True):
                verdict = f"DIFFERS. {replay.difference}" if replay.difference else _agreement(sample, replay)
                print(f"{sample.label}: {verdict}", flush=True)
    if any(each.difference for found in replays for each in found) and not arguments.force:
        raise UserError(
            "The edit changes these runs, so nothing was accepted. Run snakemake to train them again, or undo it. "
            "--force keeps them all the same, and the report then says so."
        )
    store_versions(planner, plan.experiment.store, new={})
    for candidate, found in zip(candidates, replays, strict=True):
        _record(plan, candidate, found)
    print(f"Accepted for {truncated_list(each.label for each in candidates)}. The next snakemake keeps their runs.")


def _cost(samples: list[ReplaySample], quick: bool) -> str:
    steps = [sample.steps_to_train(quick) for sample in samples]
    seconds = sum(each.seconds * count / each.steps for each, count in zip(samples, steps, strict=True) if count)
    runs = "1 run" if len(samples) == 1 else f"{len(samples)} runs"
    cost = f"{sum(steps):,} steps, which took {format_duration(seconds)}"
    if quick:
        return f"Training the start of {runs} with the new code: {cost}."
    return f"Training {runs} again with the new code: {cost}. --quick trains only the start."


def _agreement(sample: ReplaySample, replay: ReplayResult) -> str:
    if replay.steps < sample.steps:
        played = " The stored model scores the same with the new code." if sample.final else ""
        return (
            f"the same for its first {replay.steps:,} steps. The other {sample.steps - replay.steps:,} "
            f"were not checked.{played}"
        )
    return f"the same for all its {sample.steps:,} steps{', and in its final score' if sample.final else ''}."


def _agents(plan: Plan, arguments: Namespace) -> Iterator[_EditedAgent]:
    deferred = {(template.options.env, template.agent) for template in plan.deferred}
    by_code: dict[str, list[TrainedRun]] = {}
    for run in chosen_runs(plan, arguments):
        if run.options.code and plan.needs_training(run) and (run.name.env, run.name.agent) not in deferred:
            by_code.setdefault(run.options.code.key, []).append(run)
    for runs in by_code.values():
        code = plan.code.of(runs[0].options.code)
        earlier = [each for run in runs for each in runs_of_earlier_code(plan, run)]
        names = plan.code.earlier_names(code)
        earlier.sort(key=lambda run: (names.index(run.spec.code_hash), _rank(run.stored)))
        if sample := next(filter(None, (_sample_of_run(plan, run) for run in earlier)), None):
            yield _EditedAgent(f"{runs[0].name.env}/{runs[0].name.agent}", code, sample.spec.code_hash, [sample])


def _deferred_agents(plan: Plan, arguments: Namespace) -> Iterator[_EditedAgent]:
    """The runs of tuned agents and stages follow from earlier ones, so only an earlier command's plan leads to them."""
    folder = plan.layout.folder
    waiting = {}
    for index, template in enumerate(plan.deferred):
        env, agent = template.options.env, template.agent
        is_chosen = env in (arguments.env or [env]) and agent in (arguments.agent or [agent])
        runs = [template.run(folder, seed) for seed in template.seeds]
        if is_chosen and any(run is None or plan.needs_training(run) for run in runs):
            waiting[index] = template
    for command in plan.code.commands if waiting else []:
        earlier = plan_experiment(plan.experiment, command)
        for index, template in list(waiting.items()):
            before = earlier.deferred[index]
            if before.spec.code_hash != template.spec.code_hash and (sample := _sample_of_template(earlier, before)):
                code = plan.code.of(template.options.code)
                yield _EditedAgent(f"{template.options.env}/{template.agent}", code, before.spec.code_hash, [sample])
                del waiting[index]


def _sample_of_template(plan: Plan, template: RunTemplate) -> ReplaySample | None:
    """One of its runs, or else of its search's trials."""
    for run in known_runs([template], plan.layout.folder):
        if sample := _sample_of_run(plan, run):
            return sample
    for search in plan.searches:
        rounds = known_rounds(search, plan.layout.folder) if search.agent == template.agent else []
        for filled in (filled for each in rounds for filled in each.filled.values()):
            is_its_own = filled.options.env == template.options.env
            if is_its_own and (sample := _stored_sample(filled.options.label or "", filled.run)):
                return sample
    return None


def _rank(run: StoredRun) -> tuple[bool, int]:
    """The best sample comes first: one that has ended without an inexact resume, and has come furthest."""
    result = run.result()
    if result is None:
        return True, -run.resume_step()
    return not result.exact, -result.steps


def _sample_of_run(plan: Plan, run: TrainedRun) -> ReplaySample | None:
    """None for a run that has nothing to keep."""
    key = run.name.key
    finished = finished_run(run.stored, plan.layout.run(key))
    if finished is None:
        return _stored_sample(key, run.stored)
    if finished.is_in_store:
        points = read_points(run.stored)
    elif (finished.folder / "scalars.csv").exists():
        points = published_points(finished.folder / "scalars.csv")
    else:
        return None
    return ReplaySample(
        key, run.spec, points, finished.outcome.steps, finished.outcome, _final_score(plan, run, finished)
    )


def _final_score(plan: Plan, run: TrainedRun, finished: FinishedRun) -> FinalScore | None:
    request = run.requests.final
    if finished.is_in_store:
        result = read_evaluation(run.stored, request)
    else:
        scores = read_record_if_intact(plan.layout.scores(run.name.key), Scores)
        result = scores.result(request) if scores and scores.fingerprint == run.stored.fingerprint else None
    if result is None or not result.means:
        return None
    return FinalScore(finished.folder / policy_runner_for(run.spec).policy_file(request.model), request, result.means)


def _stored_sample(label: str, run: StoredRun) -> ReplaySample | None:
    """None for a run that has nothing to keep."""
    if run.has_ended():
        content = read_run(run)
        return ReplaySample(label, content.spec, content.points, content.result.steps, content.result)
    if not run.resume_step():
        return None
    points, _, _ = read_segments(run.segments, run.logs_so_far())
    return ReplaySample(label, run.spec(), points, run.resume_step(), None)


def _roles(plan: Plan, arguments: Namespace) -> Iterator[_EditedAgent]:
    """Both roles of a game go together, since each is the other's opponent."""
    games = {each.game.name: each for each in reversed(plan.games) if not each.is_published(plan.layout)}
    for name, game in games.items():
        is_chosen = not arguments.agent or any(role.name in arguments.agent for role in game.game.roles)
        if not is_chosen or (arguments.env and name not in arguments.env):
            continue
        for command in plan.code.commands:
            earlier = next(each for each in plan_experiment(plan.experiment, command).games if each.key == game.key)
            rounds = known_rounds(earlier, plan.layout.folder, earlier.rounds)
            slots = [filled for each in rounds for filled in each.filled.values()]
            samples = [sample for each in slots if (sample := _stored_sample(each.slot.options.label or "", each.run))]
            if earlier.settings_digest() == game.settings_digest() or not samples:
                continue
            for role, earlier_role in zip(game.game.roles, earlier.game.roles, strict=True):
                if role.spec.code_hash != earlier_role.spec.code_hash:
                    # A role that trains nothing shows in the other's members.
                    own = [sample for sample in samples if sample.spec.env_kwargs["role"] == role.name] or samples
                    first_and_last = [own[0], *own[1:][-1:]]
                    code = plan.code.of(role.options.code)
                    yield _EditedAgent(f"{name}/{role.name}", code, earlier_role.spec.code_hash, first_and_last)
            break


def _record(plan: Plan, candidate: _EditedAgent, replays: list[ReplayResult]) -> None:
    """Adds the present code to the earlier version, as one more of its `source_hashes`."""
    planner, code, name = plan.code, candidate.code, candidate.earlier_hash
    forced = any(each.difference for each in replays)
    edit = AcceptedEdit(
        date=time.strftime("%Y-%m-%d"),
        files=[each.path for each in planner.edits_since(code, name)],
        forced=forced,
        same_until_step=None if forced else min(each.steps for each in replays),
        is_whole_run=all(
            sample.outcome is not None and each.steps == sample.steps
            for sample, each in zip(candidate.samples, replays, strict=True)
        ),
    )
    stored = Versions(plan.experiment.store)
    with stored.editing(code.use.lineage) as versions:
        # The store may have runs of this code, and no record of its files.
        version = versions.get(name) or Version(name, time.time(), [SourceHashes(name, [])])
        imported = [now for file in version.source_hashes[-1].imported if (now := planner.find(code, version, file))]
        imported += [file for each in replays for file in each.imported]
        found = {file.path for file in code.present.found}
        others = {file.path: file for file in imported if file.path not in found}
        read = [now for file in version.source_hashes[-1].data if (now := planner.data_now(file))]
        data = {file.path: file for file in [*read, *(file for each in replays for file in each.data)]}
        hashes = replace(code.present, imported=list(others.values()), edit=edit, data=list(data.values()))
        versions[name] = replace(version, source_hashes=[*version.source_hashes, hashes])
    stored.publish(code.use.lineage, plan.layout.folder)

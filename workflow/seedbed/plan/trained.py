"""How agents on envs enter the plan."""

import sys
from dataclasses import replace
from pathlib import Path

from seedbed.config.experiment import Pairing
from seedbed.config.requests import EvaluationRequest
from seedbed.config.schema.trackers import own_writers, tracker_settings, trackers_among
from seedbed.config.spec import split_call
from seedbed.config.validation import ConfigError
from seedbed.plan.code import CodePlanner, PlannedCode
from seedbed.plan.runs import RunName, TrainedRun
from seedbed.store.inputs import file_reference
from seedbed.store.run import RunOptions
from seedbed.usercode.modules import has_library, is_installed


def twin_warnings(runs: list[TrainedRun]) -> list[str]:
    """A warning for each two agents that have the same fingerprints."""
    first_with: dict[str, RunName] = {}
    warnings = []
    for run in runs:
        first = first_with.setdefault(run.source.folder, run.name)
        if first != run.name:
            warnings.append(
                f"{first.agent} on {first.env} and {run.name.agent} on {run.name.env} have the same settings, "
                "so they train once and share their results."
            )
    return list(dict.fromkeys(warnings))


def existing_file(text: str, place: str) -> Path:
    """A path from the config, which must exist.

    :param place: its key path in the config, which starts an error's message.
    """
    path = Path(text).expanduser()
    if not path.exists():
        raise ConfigError(f"{place}: {text} does not exist. Paths start at the working directory, {Path.cwd()}.")
    return path


def planned_code(pairing: Pairing, planner: CodePlanner) -> PlannedCode:
    """The pairing's version of the user's code, and its spec with the hashes of that code and of the user's files."""
    _require_clients(pairing)
    writers = [path for path, _ in map(split_call, own_writers(pairing.settings.writers))]
    for path in [*pairing.spec.import_paths(), *writers]:
        package = path.partition(".")[0]
        if not is_installed(package) and not (pairing.commit and pairing.commit.tree.specs_along(package, sys.path)):
            raise ConfigError(
                f"{pairing.place}: on {pairing.env_name}, {path} needs the package {package}, which is not installed. "
                f"Install it, or put {package}.py beside the config."
            )
    names = [*pairing.env.depends_on, *pairing.settings.depends_on]
    files = [file_reference(existing_file(name, f"{pairing.place}: depends_on")) for name in names]
    return planner.for_pairing(pairing, replace(pairing.spec, depends_on=files))


def _require_clients(pairing: Pairing) -> None:
    for tracker in map(tracker_settings, trackers_among(pairing.settings.writers)):
        if not has_library(tracker.name):
            raise ConfigError(
                f"{pairing.place}.writers: {tracker.name} is not installed. "
                f"Install Seedbed's `{tracker.name}` extra, or run `pip install {tracker.packages}`."
            )


def run_options(
    experiment: str, pairing: Pairing, evaluations: list[EvaluationRequest], code: PlannedCode
) -> RunOptions:
    """The pairing's settings that stay out of the fingerprint.

    :param experiment: the config's `name`.
    """
    settings = pairing.settings
    workers = settings.n_envs if settings.vec_env == "subprocess" or pairing.env.own_process else 1
    return RunOptions(
        env=pairing.env_name,
        agent=pairing.agent_name,
        **settings.checkpoint.model_dump(),
        save_every=settings.save_every,
        writers=settings.writers,
        required_fields=settings.required_fields,
        resources={"threads": max(settings.torch_threads, workers)} | settings.resources,
        evaluations=evaluations,
        code=code.use,
        experiment=experiment,
        replay=pairing.env.replay,
    )

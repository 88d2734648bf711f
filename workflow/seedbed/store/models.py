"""The files of a saved model, and whether they are intact."""

import math
import re
import shlex
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from seedbed.config.spec import RunSpec
from seedbed.files import copy_file

MODELS = ("model.zip", "best_model.zip")
MODEL_FILES = tuple(
    f"{stem}.{suffix}" for stem in ("model", "best_model") for suffix in ("zip", "vecnormalize.pkl", "wrappers.pkl")
)
# The folder of the policies that `save_every` keeps, in a run's folder.
_STEP_MODELS = "models"


def step_model(run_folder: Path, step: int) -> Path:
    """Where the policy lies that a run had after so many steps."""
    return run_folder / _STEP_MODELS / f"step-{step}.zip"


def step_model_files(run_folder: Path) -> dict[Path, int]:
    """Each file of the policies that a run has kept, with its step."""
    found = {}
    for path in sorted(run_folder.glob(f"{_STEP_MODELS}/step-*")):
        if match := re.fullmatch(r"step-(\d+)\.(zip|vecnormalize\.pkl|wrappers\.pkl)", path.name):
            found[path] = int(match[1])
    return found


def saved_steps(run_folder: Path) -> list[int]:
    """The steps at which a run has kept its policy, in order."""
    return sorted(step for path, step in step_model_files(run_folder).items() if path.suffix == ".zip")


def missing_steps(run_folder: Path, save_every: int | None, n_envs: int, last_step: int) -> list[int]:
    """The steps up to `last_step` at which `save_every` asks for a policy, and the run has none."""
    if save_every is None:
        return []
    multiples = range(save_every, last_step + 1, save_every)
    # The envs step together, so a run may pass a multiple without stopping at it.
    wanted = {math.ceil(multiple / n_envs) * n_envs for multiple in multiples}
    return sorted(wanted.difference(saved_steps(run_folder)))


def delete_step_models(run_folder: Path, after: int = 0) -> None:
    """Deletes the policies of the steps after this one, and their folder if that leaves it empty."""
    for path, step in step_model_files(run_folder).items():
        if step > after:
            path.unlink()
    with suppress(OSError):
        (run_folder / _STEP_MODELS).rmdir()


def retrain_command(env: str, agent: str) -> str:
    """The command after which an agent's runs train again, and so keep the policies that they lack."""
    return shlex.join(["seedbed", "retrain", f"--env={env}", f"--agent={agent}"])


def normalisation_file(model: Path) -> Path:
    """Where a saved model's VecNormalize lies."""
    return model.with_suffix(".vecnormalize.pkl")


def wrapper_stats_file(model: Path) -> Path:
    """Where the statistics lie that a saved model's wrappers learned, if they learned any."""
    return model.with_suffix(".wrappers.pkl")


def model_files(model: Path) -> list[Path]:
    """A saved model, and the statistics that it has."""
    return [model, *(file for file in (normalisation_file(model), wrapper_stats_file(model)) if file.exists())]


def is_whole_model(model: Path, spec: RunSpec) -> bool:
    """Whether a model's zip passes its checksums, and has the normalisation beside it that the spec calls for."""
    statistics = normalisation_file(model)
    if spec.normalize is not None and not (statistics.exists() and statistics.stat().st_size):
        return False
    try:
        with zipfile.ZipFile(model) as archive:
            return archive.testzip() is None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
        return False


def copy_model(source: Path, target: Path, durable: bool = False) -> None:
    """Copies a model with the statistics that go with it."""
    for beside in (normalisation_file, wrapper_stats_file):
        if beside(source).exists():
            copy_file(beside(source), beside(target), durable=durable)
    copy_file(source, target, durable=durable)

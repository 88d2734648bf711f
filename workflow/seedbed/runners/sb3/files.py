"""The files of a saved model, and whether they are intact."""

import math
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedbed.config.fingerprint import model_digest
from seedbed.config.spec import RunReference, RunSpec
from seedbed.files import copy_file
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.inputs import file_reference

MODELS = {"final": "model.zip", "best": "best_model.zip"}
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
    served: set[int] = set()
    for step in saved_steps(run_folder):
        served.update(range(step - step % save_every, step - n_envs, -save_every))
    return sorted({math.ceil(multiple / n_envs) * n_envs for multiple in multiples if multiple not in served})


def delete_step_models(run_folder: Path, after: int = 0) -> None:
    """Deletes the policies of the steps after this one, and their folder if that leaves it empty."""
    for path, step in step_model_files(run_folder).items():
        if step > after:
            path.unlink()
    with suppress(OSError):
        (run_folder / _STEP_MODELS).rmdir()


def normalisation_file(model: Path) -> Path:
    """Where a saved model's VecNormalize lies."""
    return model.with_suffix(".vecnormalize.pkl")


def wrapper_stats_file(model: Path) -> Path:
    """The file of a saved model's wrapper statistics, which exists only if its wrappers keep any."""
    return model.with_suffix(".wrappers.pkl")


def model_files(model: Path) -> list[Path]:
    """A saved model, and the statistics that it has."""
    return [model, *(file for file in (normalisation_file(model), wrapper_stats_file(model)) if file.exists())]


def list_files(run_folder: Path) -> list[str]:
    """All that an ended run has saved, by the path from its folder."""
    models = [run_folder / name for name in MODELS.values()]
    models += [step_model(run_folder, step) for step in saved_steps(run_folder)]
    return [file.relative_to(run_folder).as_posix() for model in models for file in model_files(model)]


def is_whole_model(model: Path, spec: Sb3Spec) -> bool:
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
    """Copies a model with the statistics that go with it. See `files.replacing` for `durable`."""
    for beside in (normalisation_file, wrapper_stats_file):
        if beside(source).exists():
            copy_file(beside(source), beside(target), durable=durable)
    copy_file(source, target, durable=durable)


def model_reference(path: Path) -> dict[str, Any]:
    """A saved model as it stands in a spec, with the normalisation statistics that lie beside it."""
    reference = {"model": file_reference(path)}
    if normalisation_file(path).exists():
        reference["normalize"] = file_reference(normalisation_file(path))
    return reference


def starting_model(spec: RunSpec) -> Path | None:
    """The file of a run's `init_from`, or of its fixed policy."""
    if not spec.init_from:
        return None
    file = spec.init_from.get("model") or spec.init_from["member"]
    return Path(file["path"])


def with_model_files(value: Any, store: Path) -> Any:
    """A copy of plain data in which each reference to a run has become a reference to its model file in `store`."""
    if isinstance(value, list):
        return [with_model_files(item, store) for item in value]
    if not isinstance(value, dict):
        return value
    if reference := RunReference.in_spec(value):
        return {"path": str(store / reference.fingerprint / MODELS["final"]), "sha256": model_digest(reference)}
    return {key: with_model_files(item, store) for key, item in value.items()}

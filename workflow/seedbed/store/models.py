"""The files of a saved model, and whether they are intact."""

import zipfile
import zlib
from pathlib import Path

from seedbed.config.spec import RunSpec
from seedbed.files import copy_file

MODELS = ("model.zip", "best_model.zip")
MODEL_FILES = tuple(
    f"{stem}.{suffix}" for stem in ("model", "best_model") for suffix in ("zip", "vecnormalize.pkl", "wrappers.pkl")
)


def normalisation_file(model: Path) -> Path:
    """Where a saved model's VecNormalize lies."""
    return model.with_suffix(".vecnormalize.pkl")


def learned_file(model: Path) -> Path:
    """Where the statistics lie that a saved model's wrappers learned, if they learned any."""
    return model.with_suffix(".wrappers.pkl")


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


def copy_model(source: Path, target: Path) -> None:
    """Copies a model with the statistics that go with it."""
    for beside in (normalisation_file, learned_file):
        if beside(source).exists():
            copy_file(beside(source), beside(target))
    copy_file(source, target)

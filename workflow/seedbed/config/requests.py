"""An evaluation that a trained run gets when it has ended."""

from dataclasses import dataclass
from typing import Any

from seedbed.config.spec import marked_imports


@dataclass(frozen=True)
class EvaluationRequest:
    """One evaluation of a trained run: the final one, or a test. Its fields name the file that stores its result."""

    # Replace these arguments of the env.
    kwargs: dict[str, Any]
    episodes: int
    # "final" or "best".
    model: str
    deterministic: bool
    # Of the user's modules that only this evaluation reaches.
    code_hash: str | None = None

    @property
    def model_file(self) -> str:
        return "best_model.zip" if self.model == "best" else "model.zip"

    def import_paths(self) -> list[str]:
        return sorted(set(marked_imports(self.kwargs)))

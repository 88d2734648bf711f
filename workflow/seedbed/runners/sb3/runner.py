"""The runner of Stable-Baselines3's algorithms. Every job that reads a spec imports it, so methods import the rest."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seedbed.config import engines
from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.files import write_file
from seedbed.masking import ValueFinder
from seedbed.process.script import heavy_imports
from seedbed.runners.interface import ExportedPolicy, PolicyRunner, TrainingJob
from seedbed.runners.sb3 import files
from seedbed.runners.sb3.model.secrets import without_secrets
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.inputs import file_reference
from seedbed.store.result import EvaluationResult

if TYPE_CHECKING:
    from seedbed.config.layers import Layer
    from seedbed.config.schema.agents import AgentSettings
    from seedbed.runners.smoke_test import SmokeTester
    from seedbed.runners.video import EpisodeVideo

FOR_EVERY_RUN = [__name__, "seedbed.runners.sb3.training.trainer", "seedbed.runners.sb3.smoke_test.checks"]


class Sb3Runner(PolicyRunner[Sb3Spec]):
    spec_class = Sb3Spec
    trains_roles = True
    file_names = files.MODEL_FILES

    def takes(self, key: str) -> bool:
        return True

    def resolve(self, settings: AgentSettings, given: AgentSettings, layers: list[Layer], place: str) -> None:
        from seedbed.runners.sb3.settings import resolve_training

        resolve_training(settings, given, layers)

    def complete_spec(self, spec: Sb3Spec, settings: AgentSettings, place: str) -> Sb3Spec:
        from seedbed.runners.sb3.settings import with_sb3_fields

        return with_sb3_fields(spec, settings, place)

    def with_stored_files(self, spec: Sb3Spec, store: Path) -> Sb3Spec:
        return self.spec_class(**files.with_model_files(spec.to_dict(), store))

    def modules_to_preload(self, spec: Sb3Spec) -> list[str]:
        modules = list(FOR_EVERY_RUN)
        if spec.engine != engines.SB3:
            modules.append(engines.class_path(spec.engine, spec.algo).rpartition(".")[0])
        else:  # Torch's optimisers import it.
            modules.append("torch._dynamo")
        return modules

    def train(self, job: TrainingJob) -> None:
        with heavy_imports():
            from seedbed.runners.sb3.smoke_test.shared_world import require_own_world
            from seedbed.runners.sb3.training.trainer import Trainer

        require_own_world(job.run)
        Trainer(job).train()

    def smoke_tester(self) -> SmokeTester[Sb3Spec]:
        from seedbed.runners.sb3.smoke_test.tester import Sb3SmokeTester

        return Sb3SmokeTester()

    def is_intact(self, spec: Sb3Spec, file: Path) -> bool:
        if file.suffix == ".zip":
            return files.is_whole_model(file, spec)
        return file.is_file() and file.stat().st_size > 0

    def files_with(self, file: Path) -> list[Path]:
        return files.model_files(file) if file.suffix == ".zip" else [file]

    def remove_secrets(self, file: Path, finder: ValueFinder) -> bool:
        if file.suffix not in (".zip", ".pkl"):
            return False
        write_file(file, without_secrets(file.name, file.read_bytes(), finder))
        return True

    def policy_file(self, which: str | int) -> str:
        if isinstance(which, int):
            return files.step_model(Path(), which).as_posix()
        return files.MODELS[which]

    def saved_steps(self, folder: Path) -> list[int]:
        return files.saved_steps(folder)

    def missing_steps(self, spec: Sb3Spec, folder: Path, save_every: int | None, last_step: int) -> list[int]:
        return files.missing_steps(folder, save_every, spec.n_envs, last_step)

    def policy_digest(self, file: Path) -> str:
        from seedbed.runners.sb3.model.agents import saved_weights_sha256

        return saved_weights_sha256(file)

    def evaluate(self, spec: Sb3Spec, file: Path, request: EvaluationRequest, may_probe: bool) -> EvaluationResult:
        from seedbed.runners.sb3.evaluation.evaluate import evaluate_saved, import_as_in_training
        from seedbed.runners.sb3.model.agents import prepare_torch

        prepare_torch(spec)
        import_as_in_training(spec)
        return evaluate_saved(spec, file, request, may_probe)

    def record_video(self, spec: Sb3Spec, file: Path) -> EpisodeVideo:
        from seedbed.runners.sb3.evaluation.evaluate import import_as_in_training
        from seedbed.runners.sb3.evaluation.typical_episode import record_typical_episode
        from seedbed.runners.sb3.model.agents import algorithm_class, load_trained

        import_as_in_training(spec)
        return record_typical_episode(spec, load_trained(algorithm_class(spec), file))

    def load(self, spec: Sb3Spec, file: Path, keep_code: Callable[..., None]) -> tuple[Any, Any]:
        from seedbed.runners.sb3.evaluation.evaluate import load_with_env

        return load_with_env(spec, file, keep_code)

    def export(self, spec: Sb3Spec, file: Path, metadata: dict[str, str]) -> ExportedPolicy:
        from seedbed.runners.sb3.export.onnx_file import export_policy

        return export_policy(spec, file, metadata)

    def starting_files(self, file: Path) -> dict[str, Any]:
        start = files.model_reference(file)
        if files.wrapper_stats_file(file).exists():
            start["wrappers"] = file_reference(files.wrapper_stats_file(file))
        return start

    def why_cannot_start_from(self, earlier: RunSpec, spec: Sb3Spec) -> str | None:
        from seedbed.runners.sb3.settings import why_unfit_stage

        if not isinstance(earlier, Sb3Spec):
            return "saves no SB3 model. Start from an agent that does."
        return why_unfit_stage(earlier, spec)

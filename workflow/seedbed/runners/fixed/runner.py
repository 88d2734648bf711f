"""The runner of `algo: fixed`. It saves and plays its policy as SB3's runner does a model."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from seedbed.config.layers import Layer
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.validation import ConfigError
from seedbed.errors import UserError
from seedbed.runners.fixed.spec import RANDOM_POLICY, SAVED_POLICY, FixedSpec
from seedbed.runners.sb3.files import model_reference
from seedbed.runners.sb3.runner import FOR_EVERY_RUN, Sb3Runner
from seedbed.runners.sb3.spec import Sb3Spec

_CHOICES = "random, the import path of a scripted policy, or a model.zip"
# `resolve` refuses these itself, to say what takes their place.
_REPLACED_KEYS = {
    "normalize": "Remove it: a saved model takes the .vecnormalize.pkl that lies beside it.",
    "init_from": "Give a model.zip as `policy`.",
}


class FixedRunner(Sb3Runner):
    spec_class = FixedSpec
    keys = frozenset(
        {
            *("algo", "policy", "seeds", "evaluation", "env_kwargs", "wrappers", "vec_wrappers", "frame_stack"),
            "code",
            *("depends_on", "code_version", "writers", "required_fields", "torch_threads", "resources", "team"),
            *_REPLACED_KEYS,
        }
    )
    trains_roles = False

    def takes(self, key: str) -> bool:
        return key in self.keys

    def resolve(self, settings: AgentSettings, given: AgentSettings, layers: list[Layer], place: str) -> None:
        policy = given.policy
        for key, fix in _REPLACED_KEYS.items():
            # `config.resolved.yaml` repeats a saved policy as `init_from`.
            if getattr(given, key) not in (None, policy):
                raise ConfigError(f"{place}.{key}: means nothing for `algo: fixed`. {fix}")
            setattr(settings, key, None)
        settings.evaluation.every = 0
        if policy is None:
            raise ConfigError(f"{place}: `algo: fixed` needs a `policy`: {_CHOICES}.")
        for key in ("critic", "reward"):
            if getattr(given.team, key) != "own":
                raise ConfigError(f"{place}.team.{key}: means nothing for `algo: fixed`, which only acts. Remove it.")
        if policy.endswith(".zip") or "/" in policy:
            for seed in settings.seeds or []:
                _require_file(policy.replace("{seed}", str(seed)), place)
            # The plan gives each seed the content of this file, as for any run that starts from one.
            settings.policy = settings.init_from = policy
            return
        settings.policy = policy.replace(":", ".")
        parts = settings.policy.split(".")
        if policy != RANDOM_POLICY and (len(parts) < 2 or not all(part.isidentifier() for part in parts)):
            raise ConfigError(f"{place}.policy: for `algo: fixed` it must be {_CHOICES}, not {policy}.")

    def complete_spec(self, spec: Sb3Spec, settings: AgentSettings, place: str) -> Sb3Spec:
        spec = replace(super().complete_spec(spec, settings, place), steps=0)
        # A file's path stays out of the spec, so that moving the file makes no new run.
        return replace(spec, policy=SAVED_POLICY) if settings.init_from else spec

    def modules_to_preload(self, spec: Sb3Spec) -> list[str]:
        return [__name__, *FOR_EVERY_RUN]

    def export(self, spec: Sb3Spec, file: Path, metadata: dict[str, str]) -> NoReturn:
        raise UserError("it is a fixed policy. Only an agent that SB3 trains here can be exported.")

    def starting_files(self, file: Path) -> dict[str, Any]:
        return model_reference(file)


def _require_file(text: str, place: str) -> None:
    if not Path(text).expanduser().is_file():
        raise ConfigError(f"{place}.policy: {text} is no file. Paths start at the working directory, {Path.cwd()}.")

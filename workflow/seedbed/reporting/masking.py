"""Keeps secrets out of all that figures and the report are made from."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_fields

from seedbed.config.resolved import as_yaml, load_resolved
from seedbed.config.secrets import Masker, masked, secrets_of
from seedbed.stats.findings import Findings
from seedbed.tuning.state import SearchFindings

CONFIG = "config.resolved.yaml"


def masked_findings(findings: Findings, secrets: list[str]) -> Findings:
    """:param secrets: those of the config and of imported runs, which any text may repeat"""
    masker = Masker(secrets)
    specs = {
        key: [type(spec)(**masker.data(spec.to_dict())) for spec in own]
        for key, own in findings.provenance.specs.items()
    }
    labels = {name: masker.name(label) for name, label in findings.analysis.labels.items()}
    return replace(
        findings,
        analysis=replace(findings.analysis, labels=labels),
        warnings=list(map(masker.message, findings.warnings)),
        provenance=replace(findings.provenance, specs=specs),
        searches=[_masked_search(search, masker) for search in findings.searches],
    )


def _masked_search(search: SearchFindings, masker: Masker) -> SearchFindings:
    design, state = search.design, search.state
    choices = masker.data({key: dimension.values for key, dimension in design.space.items()})
    space = {
        key: replace_fields(dimension, values=choices[key]) if dimension.kind == "choice" else dimension
        for key, dimension in design.space.items()
    }

    def chosen(values: dict[str, Any]) -> dict[str, Any]:
        return values | masker.data({key: value for key, value in values.items() if space[key].kind == "choice"})

    trials = [replace_fields(trial, values=chosen(trial.values)) for trial in state.trials]
    observations = [
        replace_fields(seen, cause=seen.cause and masker.message(seen.cause)) for seen in state.observations
    ]
    return replace_fields(
        search,
        design=replace_fields(design, space=space, own_values=chosen(design.own_values)),
        state=replace_fields(state, trials=trials, observations=observations),
    )


class MaskedFiles:
    """Reads the files of a results folder as they may be sent. The config and the records there keep their secrets."""

    def __init__(self, folder: Path) -> None:
        self._config_file = folder / CONFIG

    @cached_property
    def _config(self) -> Any:
        return load_resolved(self._config_file.read_bytes()) if self._config_file.exists() else {}

    @cached_property
    def _secrets(self) -> list[str]:
        return list(secrets_of(self._config))

    def message(self, text: str) -> str:
        return Masker(self._secrets).message(text)

    def read(self, path: Path) -> bytes:
        if path == self._config_file and (config := masked(self._config)) != self._config:
            return as_yaml(config).encode()
        return path.read_bytes()

    def record(self, path: Path) -> str:
        """The text of a `run.json`, which is empty if that is missing or damaged."""
        with suppress(FileNotFoundError, ValueError):
            record = json.loads(path.read_bytes())
            imported = record.pop("secrets", [])
            record = masked(record, [*self._secrets, *imported])
            return json.dumps(record, indent=1, ensure_ascii=False) + "\n"
        return ""

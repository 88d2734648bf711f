"""Finds the config that a `snakemake` command means.

Seedbed reads config files itself, since Snakemake reads `3e-4` as text and merges the default file into any other.
"""

import json
import os
from pathlib import Path
from typing import Any

import yaml

from seedbed.config.experiment import Experiment, expand, merge_configs
from seedbed.config.schema.experiment import Config
from seedbed.config.sizes import refuse_oversized
from seedbed.config.yaml_file import parse_overrides, parse_yaml, read_yaml
from seedbed.errors import UserError
from seedbed.snakemake_adapter.adapter import Snakemake


def experiment_of(snakemake: Snakemake) -> Experiment:
    """From a module's `config:`; else from `--configfile`, `configfile:` or `config.yaml`, whichever comes first."""
    config, unedited = snakemake.config, snakemake.unedited_config()
    if snakemake.is_module_with_config and "name" in config and _differs(config, unedited):
        return expand(_as_typed(config), "the module's config")

    files = config_files(snakemake)
    layers = [read_yaml(file) for file in files]
    sources = [str(file) for file in files]
    if not files or not (snakemake.command_line_files or any("name" in layer for layer in layers)):
        default = _default_file(snakemake)
        layers.insert(0, read_yaml(default))
        sources.insert(0, str(default))
    if values := snakemake.command_line_values:
        layers.append(parse_overrides(values))
        sources.append("--config")
    # Keys that are not Seedbed's are there for the user's own rules.
    ours = {key: value for key, value in config.items() if key in Config.model_fields}
    edits = {key: value for key, value in ours.items() if _differs(value, unedited.get(key))}
    merged = merge_configs(layers)
    if edits:
        merged |= _as_typed(edits)
        sources.append("the Snakefile's config")
    return expand(merged, " + ".join(sources))


def config_files(snakemake: Snakemake) -> list[Path]:
    """The files of `--configfile`, or else those of `configfile:` that hold any of Seedbed's keys."""
    files = snakemake.command_line_files
    if not files:
        files = [file for file in snakemake.snakefile_files if snakemake.keys_of(file) & set(Config.model_fields)]
    return [Path(os.path.relpath(file)) for file in dict.fromkeys(files)]


def refuse_late_files(snakemake: Snakemake, read: list[Path]) -> None:
    """Refuses a `configfile:` that comes after Seedbed's rules, which were made from the files `read`."""
    known = [file.resolve() for file in read or [_default_file(snakemake)]]
    for file in config_files(snakemake):
        if file.resolve() not in known:
            raise UserError(
                f"{snakemake.main_snakefile}: `configfile:` names {file} after Seedbed's rules have been included. "
                "Move that line above the `include:`."
            )


def _default_file(snakemake: Snakemake) -> Path:
    beside_snakefile = snakemake.main_snakefile.with_name("config.yaml")
    if beside_snakefile.exists() and not Path("config.yaml").exists():
        return beside_snakefile
    return Path("config.yaml")


def _differs(value: Any, unedited: Any) -> bool:
    """Whether the Snakefile has changed a value. It measures first, since comparing follows every alias."""
    refuse_oversized(value, "the Snakefile's config")
    return value != unedited


def _as_typed(config: dict[str, Any]) -> dict[str, Any]:
    """A config from Python, with its values read as they would be from a file."""
    return parse_yaml(yaml.safe_dump(_plain(config), sort_keys=False).encode(), "the Snakefile's config")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return json.loads(json.dumps(value, default=str))

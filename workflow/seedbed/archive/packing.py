"""Fills a draft with all that a reader of an experiment needs."""

import platform
from pathlib import Path
from typing import Any

import jinja2

import seedbed
from seedbed.archive.code import CodePacker
from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.own_files import RulePacker, pack_included, pack_profiles_and_style
from seedbed.archive.redraw import check_own_rules, redraw
from seedbed.archive.requirements import recorded_pins, recorded_versions, requirements_text
from seedbed.archive.runs import RunPacker
from seedbed.archive.secrets import SecretRemover
from seedbed.archive.settings import CONFIG, config_text, pack_imports, pack_inputs, zoo_files
from seedbed.config.arguments import variables_in
from seedbed.config.yaml_file import read_yaml
from seedbed.plan.plan import Plan
from seedbed.reporting.figures.colour_places import places_file
from seedbed.store.result import Outcome


def pack(
    plan: Plan,
    raw_config: dict[str, Any],
    draft: ArchiveDraft,
    secrets: SecretRemover,
    with_models: bool,
    included: list[Path],
) -> None:
    """Fills an archive with an experiment, whose runs must all be published.

    :param raw_config: the config as it was written.
    :param with_models: also packs the runs' saved policies.
    :param included: further files and folders, from `--include`.
    """
    runs = RunPacker(plan, draft, with_models)
    code = CodePacker(plan, draft, runs.snapshots(), [record.code for record in runs.of_scripts])
    code.pack_modules()
    draft.write(CONFIG, config_text(raw_config, draft.places, secrets))
    pack_inputs(plan, draft)
    pack_imports(plan, draft)
    runs.pack(code)

    has_own_rules = RulePacker(plan, draft, code, with_models).pack()
    for file in zoo_files(raw_config):
        draft.copy(file)
    code.pack_import_closure(
        figure.kind for figure in plan.experiment.config.paper.figures.values() if figure.is_custom
    )
    pack_profiles_and_style(draft)
    if places_file(plan.layout).exists():
        draft.copy(places_file(plan.layout))
    pack_included(included, draft)

    secrets.in_draft(draft)
    redraw(draft, plan.layout, secrets.renamed)
    if has_own_rules:
        check_own_rules(draft)
    versions = recorded_versions(outcome for outcome in runs.outcomes if outcome not in runs.of_scripts)
    scripts = {}
    for agent in dict.fromkeys(record.agent for record in runs.of_scripts):
        own = recorded_versions(record for record in runs.of_scripts if record.agent == agent)
        draft.write(Path(f"requirements-{agent}.txt"), "\n".join(recorded_pins(own)) + "\n")
        scripts[agent] = own.get("python", [None])[0]
    draft.write(Path("requirements.txt"), requirements_text(plan, draft, versions))
    draft.write(Path("README.md"), _readme(plan, draft, runs.outcomes, versions, scripts, with_models))


def _readme(
    plan: Plan,
    draft: ArchiveDraft,
    outcomes: list[Outcome],
    versions: dict[str, list[str]],
    scripts: dict[str, str | None],
    with_models: bool,
) -> str:
    """:param scripts: the version of Python, if any, of each agent that has an interpreter of its own."""
    source = Path(__file__).with_name("README.md.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    return template.render(
        name=plan.study.name,
        seedbed=seedbed.__version__,
        python=versions.get("python", [platform.python_version()])[0],
        results=draft.places.results.as_posix(),
        scripts=scripts,
        with_models=with_models,
        trains=bool(outcomes),
        hardware=list(dict.fromkeys(", ".join(outcome.hardware.values()) for outcome in outcomes)),
        variables=list(variables_in(read_yaml(draft.folder / CONFIG))),
        notes=list(dict.fromkeys(draft.notes)),
    )

"""`requirements.txt`: the versions that the runs recorded, and those that drew the figures."""

import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from packaging.version import InvalidVersion, Version

from seedbed.archive.draft import ArchiveDraft
from seedbed.config.engines import REVISION_NAME
from seedbed.errors import UserError
from seedbed.plan.plan import Plan
from seedbed.store.provenance import package_versions
from seedbed.store.result import Outcome
from seedbed.usercode.syntax import read_syntax

# No index of packages has these.
_NOT_FOR_PIP = ("python", "seedbed", REVISION_NAME)
_DRAWING_MODULES = ("matplotlib", "numpy", "pandas", "plotly", "scipy", "snakemake", "tueplots")


def recorded_versions(outcomes: Iterable[Outcome]) -> dict[str, list[str]]:
    """The versions of each package, the one of the most runs first."""
    counts: dict[str, Counter[str]] = {}
    for outcome in outcomes:
        for name, version in outcome.versions.items():
            counts.setdefault(name, Counter())[version] += 1
    return {name: [version for version, _ in each.most_common()] for name, each in counts.items()}


def recorded_pins(recorded: dict[str, list[str]]) -> list[str]:
    pins = [_pin(name, recorded[name]) for name in sorted(recorded) if name not in _NOT_FOR_PIP]
    return ["# As the runs recorded them.", *pins] if pins else []


def requirements_text(plan: Plan, draft: ArchiveDraft, recorded: dict[str, list[str]]) -> str:
    """The draft must have all its modules."""
    lines = recorded_pins(recorded)
    installed = package_versions(_other_modules(plan, draft))
    lines.append("# As installed when the archive was made.")
    lines += [_pin(name, [installed[name]]) for name in sorted(set(installed) - {*recorded, *_NOT_FOR_PIP})]
    return "\n".join(lines) + "\n"


def _pin(name: str, versions: list[str]) -> str:
    """PyPI has no local versions such as 2.8.0+cpu."""
    public = versions[0]
    with suppress(InvalidVersion):
        public = Version(public).public
    if versions == [public]:
        return f"{name}=={public}"
    return f"{name}=={public}  # was {', '.join(versions)}"


def _other_modules(plan: Plan, draft: ArchiveDraft) -> set[str]:
    config = plan.experiment.config
    paths = [*_DRAWING_MODULES, *(path for planned in plan.code.planned for path in planned.spec.import_paths())]
    for place in draft.files:
        if place.suffix == ".py" and not place.is_relative_to(draft.places.results):
            with suppress(UserError):  # No run needs a file that is not Python.
                paths += read_syntax((draft.folder / place).read_bytes(), str(place)).import_paths("")
    if plan.searches:
        paths.append("optuna")
    if config.video:
        paths.append("av")
    agents = [*config.agents.values(), *(role for game in config.games.values() for role in game.roles.values())]
    agents += [settings for agent in config.agents.values() for settings in agent.per_env.values()]
    ablations = [changes for agent in config.agents.values() for changes in agent.ablate.values()]
    if any(agent.zoo is True for agent in agents) or any(changes.get("zoo") is True for changes in ablations):
        paths.append("rl_zoo3")
    own = {place.parts[0].removesuffix(".py") for place in draft.files}
    return {path.partition(".")[0] for path in paths} - own - {"", *sys.stdlib_module_names}

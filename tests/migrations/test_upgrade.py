"""A corrected default never replaces stored runs unasked, and `seedbed upgrade` renews what `init` wrote."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ON_POLICY, ROOT, TINY, Project, carry_out, files_of
from seedbed.cli.main import build_parser
from seedbed.cli.upgrade import upgrade
from seedbed.config.experiment import expand, merge_configs
from seedbed.config.resolved import as_yaml
from seedbed.migrations.init_files import _merged
from seedbed.plan.plan import plan_experiment

RELEASED = ROOT / "workflow/seedbed/migrations/released"
SMALL = {"params": ON_POLICY, "algo": "ppo"}
CONFIG = TINY | {"steps": 32, "agents": {"plain": SMALL, "explicit": SMALL | {"frame_stack": 3}}}


def run(config):
    return carry_out(plan_experiment(expand(config, "config.yaml"))).count("train")


@pytest.fixture
def earlier_release(own_working_directory, monkeypatch):
    """Stores CONFIG as a release would whose defaults were two frames, and other numbers of final episodes."""
    agents = CONFIG["agents"] | {"plain": SMALL | {"frame_stack": 2}}
    with monkeypatch.context() as patch:
        patch.setattr(seedbed, "__version__", "0.0.1")
        run(CONFIG | {"agents": agents, "checkpoint": {"every_steps": 32, "keep": 5}})
    Path("config.yaml").write_text(as_yaml(CONFIG))


def test_a_changed_default_stops_the_command_and_its_lines_keep_the_runs(earlier_release):
    before = files_of("results")
    with pytest.raises(seedbed.UserError) as refusal:
        run(CONFIG)
    assert files_of("results") == before
    head, lines, tail = str(refusal.value).split("\n\n")
    assert "agents.plain.frame_stack: 2 -> 1" in head and "CartPole-v1/plain/seed-0" in head
    assert yaml.safe_load(lines) == {"agents": {"plain": {"frame_stack": 2}}} and "seedbed upgrade --yes" in tail
    assert run(merge_configs([CONFIG, yaml.safe_load(lines)])) == 0
    # From now on, a change is the user's.
    assert run(CONFIG) == 1


def test_upgrade_shows_the_same_and_takes_the_new_defaults_only_with_yes(earlier_release):
    with pytest.raises(seedbed.UserError, match=r"agents\.plain\.frame_stack: 2 -> 1"):
        upgrade(build_parser().parse_args(["upgrade"]))
    upgrade(build_parser().parse_args(["upgrade", "--yes"]))
    assert run(CONFIG) == 1


def test_the_users_own_change_is_no_changed_default(earlier_release):
    assert run(CONFIG | {"agents": {"plain": SMALL | {"frame_stack": 4}, "explicit": SMALL | {"frame_stack": 5}}}) == 2


def test_upgrade_renews_the_files_of_init_and_keeps_the_users_lines():
    project = Project(".")
    present = {name: Path(name).read_text() for name in ("Snakefile", "profiles/cluster-generic/status.sh")}
    for release in ("format-2", "format-1"):
        shutil.copytree(RELEASED / release, project.folder, dirs_exist_ok=True)
    own_rule = '\n\nrule mine:\n    shell:\n        "true"\n'
    with open("Snakefile", "a") as file:
        file.write(own_rule)
    profile = Path("profiles/slurm/config.yaml")
    profile.write_text(profile.read_text().replace("jobs: 100", "jobs: 7"))
    Path("config.schema.json").write_text("{}")
    os.chmod("profiles/cluster-generic/status.sh", 0o755)

    upgrade(build_parser().parse_args(["upgrade"]))
    assert Path("Snakefile").read_text() == present["Snakefile"] + own_rule
    assert Path("profiles/cluster-generic/status.sh").read_text() == present["profiles/cluster-generic/status.sh"]
    assert os.access("profiles/cluster-generic/status.sh", os.X_OK) and "jobs: 7" in profile.read_text()
    assert yaml.safe_load(profile.read_text())["executor"] == "seedbed"
    profiles = ("profiles/default/config.yaml", "profiles/cluster-generic/config.yaml")
    for name in ("config.schema.json", "envs/seedbed.yaml", *profiles):
        assert Path(name).read_bytes() == (ROOT / name).read_bytes()


@pytest.mark.parametrize(
    ("own", "merged"),
    [("a b c d", "a B c new d"), ("a mine c d", "a mine c new d"), ("x a b c y d", "x a B c new y d"), ("a d", "a d")],
)
def test_a_line_that_the_user_changed_stays(own, merged):
    assert _merged(*(text.encode().split() for text in ("a b c d", own, "a B c new d"))) == merged.encode().split()

"""`imports` may name files that the user's own rules make."""

from pathlib import Path

import pytest

from helpers import Project
from seedbed.importers.plan.made_files import is_source

RULES = r"""
rule my_logs:
    input: expand("logs/{seed}/progress.csv", seed=[1, 2])

rule my_training:
    input: "value.txt"
    output: "logs/{seed}/progress.csv"
    shell:
        "echo {wildcards.seed} >> made.txt; "
        "printf 'step,eval_reward\n9,%s{wildcards.seed}\n' $(< {input}) > {output}"

rule my_scores:
    output: "published.csv"
    shell: "printf 'agent,seed,score\nold,0,7\n' > {output}"

onsuccess:
    shell("echo done >> hooks.txt")
"""
IMPORTS = [{"path": "logs/{seed}", "env": "toy", "agent": "mine"}, {"scores": "published.csv", "env": "toy"}]


@pytest.fixture
def project():
    project = Project(".", {"name": "own", "imports": IMPORTS, "metrics": {"area": {"area": True}}})
    Path("Snakefile").write_text(Path("Snakefile").read_text() + RULES)
    Path("value.txt").write_text("5")
    return project


def scores(project):
    return sorted(project.table("scores")["score"])


def made():
    return sorted(Path("made.txt").read_text().split())


@pytest.mark.snakemake
def test_one_command_makes_and_imports_them_and_a_changed_one_is_imported_again(project):
    assert "my_training" in project.snakemake("-n") and not Path("logs").exists()
    project.tables("results/own/tables/metrics/area/scores.csv")
    assert (scores(project), made(), Path("hooks.txt").read_text()) == ([7, 51, 52], ["1", "2"], "done\n")

    Path("value.txt").write_text("6")
    project.tables("my_logs", "--forcerun", "my_training")
    assert (scores(project), made()) == ([7, 61, 62], ["1", "1", "2", "2"])

    Path("value.txt").unlink()  # Logs that are there need no way to be made.
    assert "Nothing to be done" in project.tables()


@pytest.mark.snakemake
def test_a_source_alone_is_made_without_the_others_and_what_no_rule_makes_is_an_error(project):
    project.snakemake("logs/3/progress.csv")
    assert made() == ["3"] and not project.results.exists()
    project.configure(imports=[{"path": "log/{seed}", "env": "toy", "agent": "mine"}])
    assert "imports.0: nothing matches log/{seed}" in project.snakemake(ok=False)


@pytest.mark.parametrize(
    ("pattern", "file", "is_folder", "expected"),
    [
        ("./logs/{agent}/{seed}", "logs/a/1/done", False, True),
        ("logs/{agent}/{seed}", "logs/a/x/done", False, False),
        ("logs/{agent}/{seed}", "logs", True, True),
        ("{agent}/progress.csv", "page.pdf", False, False),
        ("logs/{agent}", "logs/page.pdf", False, False),
        ("logs/{agent}", "logs/a.csv", False, True),
    ],
)
def test_a_source_lies_at_above_or_within_what_the_pattern_names(pattern, file, is_folder, expected):
    assert is_source(pattern, file, is_folder) == expected

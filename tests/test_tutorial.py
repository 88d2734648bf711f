"""Follows docs/tutorial.md on a tiny budget. Its files, edits and commands are read from the page."""

import re
import subprocess
from functools import partial
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ROOT, carry_out, need, trained_in
from seedbed.config.experiment import load_experiment
from seedbed.plan.plan import plan_experiment
from texts import numbers_after
from tutorial_pages import blocks_in, follow

PAGE = (ROOT / "docs/tutorial.md").read_text()
REPLACEMENTS = {
    # The seed of the run that the page interrupts and verifies.
    "seeds: 5": "seeds: [1]",
    "steps: 20_000": "steps: 6144",
    "{every: 2000}": "{every: 2000, episodes: 2, final_episodes: 10}",
    "budget: 6": "budget: 2",
    # Fewer figures from the start. The page's own `analysis` then continues this one.
    "name: dock\n": "analysis:\n  tags: [eval/mean_reward]\n  formats: [pdf]\nname: dock\n",
    "+analysis:": "   formats: [pdf]",
    # A writer is no part of a run, so it can stand in for the reader's Ctrl-C.
    "ppo: {engine: fast}": "ppo: {engine: fast, writers: [reader.PressesCtrlC]}",
}
READER = """
import os, signal

class PressesCtrlC:
    def write(self, step, values):
        if step == 2048 and "PRESS_CTRL_C" in os.environ:
            os.killpg(os.getsid(0), signal.SIGINT)
"""
blocks_of = partial(blocks_in, PAGE, REPLACEMENTS)


@pytest.mark.snakemake
@pytest.mark.slow
def test_the_tutorial_leads_to_a_page_and_an_archive(tmp_path):
    need("pdflatex")
    pdftotext = need("pdftotext")
    assert re.findall(r"^## (\d+)\. ", PAGE, re.MULTILINE) == list("12345678")
    assert all(original in PAGE for original in REPLACEMENTS)
    study = tmp_path / "dock-study"

    follow(blocks_of(1))
    (study / "reader.py").write_text(READER)
    (tried,) = follow(blocks_of(2))
    assert numbers_after("river/ppo: ok", tried)[0] == 6144 and not (study / "results/dock").exists()

    _, status, resumed = follow(blocks_of(3))
    paused_at = re.search(r"ppo +1 +paused +(2,048|4,096) of 6,144", status)[1]
    assert f"river/ppo/seed-1: resumed at step {paused_at}\n" in resumed

    edit, commands = blocks_of(4)
    follow([edit])
    # In this process, the trials import torch once and not once each.
    jobs = carry_out(plan_experiment(load_experiment([Path("config.yaml")])), draw=True)
    assert "train_slot" in jobs and "train" not in jobs
    tuning, best = follow([commands])
    assert "Warning: river: ppo had no tuning budget, unlike tuned." in tuning
    results = seedbed.load("results/dock")
    model, winner = results.model("river", "tuned", seed=1)[0], yaml.safe_load(best)["params"]
    assert winner and {key: getattr(model, key) for key in winner} == winner
    scores = results.scores.set_index("agent")["score"]

    status, _ = follow(blocks_of(5))
    assert status.count("your code changed: dock.py") == 2

    follow(blocks_of(6))
    (compiled,) = follow(blocks_of(7))
    assert trained_in(compiled) == []
    assert "(Rule: compile_paper)" in compiled and "paper_part_file" not in compiled
    log = (study / "paper.log").read_text()
    assert "Overfull" not in log and "(1 page" in log
    page = subprocess.check_output([pdftotext, "-layout", "paper.pdf", "-"], text=True)
    row = [float(cell) for cell in re.search(r"River +([\d.]+) +([\d.]+) +([\d.]+)", page).groups()]
    assert row == pytest.approx(scores[["random", "ppo", "tuned"]].tolist(), abs=0.05)

    *_, verified = follow(blocks_of(8))
    assert Path.cwd() == tmp_path / "reader/dock" and "river/ppo/seed-1: identical weights and curves" in verified
    assert Path("paper.tex").read_text() == (study / "paper.tex").read_text()

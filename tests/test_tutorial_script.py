"""Follows docs/tutorial-script.md on a tiny budget. Its files, edits and commands are read from the page."""

import re
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import seedbed
from helpers import ROOT, trained_in
from tutorial_pages import blocks_in, follow

PAGE = (ROOT / "docs/tutorial-script.md").read_text()
PRESSES_CTRL_C = """+    if step < 2000 and "PRESS_CTRL_C" in os.environ:
+        os.killpg(int(os.environ["PRESS_CTRL_C"]), signal.SIGINT)
+        while not seedbed_run.checkpoint_is_due():
+            time.sleep(0.01)
"""
REPLACEMENTS = {
    "seeds: 5": "seeds: 1",
    "steps: 30_000": "steps: 4096\nevaluation: {final_episodes: 4}\nanalysis: {formats: [png]}",
    "0.0002, 0.002, 0.02": "0.002, 0.02",
    "import argparse": "import argparse, os, signal, time",
    "+    if seedbed_run.checkpoint": f"{PRESSES_CTRL_C}+    if seedbed_run.checkpoint",
}
RUN = Path("results/npg/runs/CartPole-v1/npg/seed-0")
blocks_of = partial(blocks_in, PAGE, REPLACEMENTS)


def scores():
    return seedbed.load("results/npg").scores.set_index("agent")


@pytest.mark.snakemake
@pytest.mark.slow
def test_the_tutorial_leads_from_a_script_to_a_common_evaluation():
    assert re.findall(r"^## (\d+)\. ", PAGE, re.MULTILINE) == list("12345")
    assert all(original in PAGE for original in REPLACEMENTS)

    follow(blocks_of(1))
    tried, _ = follow(blocks_of(2))
    assert "npg.py --env CartPole-v1 --seed 0" in tried
    returns = pd.read_csv(RUN / "files/log.csv")["return"]
    assert scores()["score"]["npg"] == pytest.approx(returns.tail(100).mean())
    curves = seedbed.load("results/npg").curves
    assert set(curves[curves["tag"] == "episode/return"]["agent"]) == {"ppo", "npg"}

    (swept,) = follow(blocks_of(3))
    assert trained_in(swept) == ["CartPole-v1/npg-kl=0.002/seed-0", "CartPole-v1/npg-kl=0.02/seed-0"]
    unbroken = scores()["score"]["npg-kl=0.002"]

    _, _, resumed, verified = follow(blocks_of(4))
    assert re.search(r"npg/seed-0: resumed \w+ step 1,\d\d\d", resumed) and "1 of 1 runs verified" in verified
    assert scores()["score"]["npg"] == unbroken

    (evaluated,) = follow(blocks_of(5))
    assert trained_in(evaluated) == []
    assert set(scores()["score_source"]) == {"final_evaluation"}

"""Do the two engines learn alike? Compares their scores, and their areas under the evaluation curve.

The test is Seedbed's own Welch test, and agreement.yaml has the settings. Each budget ends while the agent still
improves, since a ceiling would hide a difference.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

import seedbed
from common import ENVIRONMENT, measure, print_header, print_row, scratch
from seedbed.reporting.text.formatting import with_interval
from seedbed.stats.inference.bounds import EnvSample
from seedbed.stats.inference.comparisons import difference
from seedbed.stats.inference.intervals import estimate
from seedbed.stats.inference.margins import p_value


def mean_return_over_training(results: object, env: str, agent: str, seed: int) -> float:
    curve = results.run_table(env, agent, seed).query("tag == 'eval/mean_reward'")
    return np.trapezoid(curve["value"], curve["step"]) / curve["step"].max()


def compare(folder: Path) -> None:
    results = seedbed.load(folder)
    print_header("Mean [95% interval]", "`engine: sb3`", "`engine: fast`", "fast − sb3", "p")
    scores = results.scores
    scores[["entry", "engine"]] = scores["agent"].str.split("-engine=", expand=True)
    for (entry, env), runs in scores.groupby(["entry", "env"], sort=False):
        runs = runs.assign(
            area=[mean_return_over_training(results, env, run.agent, run.seed) for run in runs.itertuples()]
        )
        for column in ("score", "area"):
            plain, fast = ([runs[runs["engine"] == name][column].to_numpy()] for name in ("sb3", "fast"))
            estimates = [estimate([EnvSample(values)], "mean") for [values] in (plain, fast)]
            gap = difference(*reversed(estimates), "t")
            shown = (with_interval(each.value, each.low, each.high) for each in (*estimates, gap))
            p_text = f"{p_value(gap.value, gap.margins):.2f}" if gap.margins else "–"
            print_row(f"{entry}, {env}: {column}", *shown, p_text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="a run store to keep the runs in")
    store = parser.parse_args().store
    with scratch() as project:
        measure("seedbed", "init", project)
        shutil.copy(Path(__file__).with_suffix(".yaml"), project / "config.yaml")
        measure(
            "snakemake",
            *(["--config", f"store_dir={store.absolute()}"] if store else []),
            folder=project,
            environment=ENVIRONMENT,
        )
        compare(project / "results/agreement")

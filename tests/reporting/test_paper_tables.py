"""`paper.tables` and `headline.tex`: their numbers, what is bold, and that they fit the page."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from helpers import need, report_on
from seedbed.config.schema.paper import Paper, PaperTable
from seedbed.errors import UserError
from seedbed.reporting.paper.table import headline_latex, paper_table

NOISE = np.array([-2.0, -1, 0, 1, 2])
HALF_WIDTH = stats.t.ppf(0.975, 4) * stats.sem(NOISE)
SCORES = {"best": 100 + NOISE, "near": 99 + NOISE, "far": -50 + NOISE}


def findings_of(scores_by_env, **config):
    rows = [
        f'"{env}","{agent}",{seed},{score}'
        for env, scores in scores_by_env.items()
        for agent, values in scores.items()
        for seed, score in enumerate(values)
    ]
    Path("scores.csv").write_text("\n".join(["env,agent,seed,score", *rows]))
    config["analysis"] = {"interval": "t"} | config.get("analysis", {})
    return report_on({"imports": [{"scores": "scores.csv"}]} | config)[1]


def latex_of(findings, venue="icml", **keys):
    return paper_table(findings, "main", PaperTable(**keys), Paper(venue=venue).page()).latex


def bold(latex):
    return re.findall(r"\\textbf\{(.*?)\}", latex)


def compiled(latex, preamble):
    Path("page.tex").write_text(rf"{preamble}\usepackage{{booktabs}}\begin{{document}}{latex}\end{{document}}")
    log = subprocess.check_output([need("pdflatex"), "-halt-on-error", "page.tex"], text=True, errors="replace")
    assert "Overfull" not in log and "too large" not in log
    return subprocess.check_output([need("pdftotext"), "-layout", "page.pdf", "-"], text=True)


def test_cells_hold_the_mean_and_its_interval_and_n_is_said_once():
    findings = findings_of({"e": {"best": SCORES["best"], "near": SCORES["near"]}, "f": {"far": SCORES["far"]}})
    latex = latex_of(findings, envs="e", rows="agents")
    assert rf"best & \textbf{{100.0}} {{[}}{100 - HALF_WIDTH:.1f}, {100 + HALF_WIDTH:.1f}{{]}} \\" in latex
    assert latex.count("n = 5") == 1 and r"\label{tab:main}" in latex and r"\begin{table}" in latex
    assert rf"$-$50.0 $\pm$ {HALF_WIDTH:.1f}" in latex_of(findings, style="plus_minus")
    assert r"\caption{5\% Mean" in latex_of(findings, caption="5%")
    assert r"\caption{\emph{Ours}. Mean" in latex_of(findings, caption={"tex": r"\emph{Ours}."})


@pytest.mark.parametrize("analysis", [{}, {"baseline": "far"}])
def test_bold_is_the_best_and_those_that_cannot_be_told_from_it(analysis):
    findings = findings_of({"e": SCORES | {"published": [70]}}, analysis=analysis)
    assert sorted(bold(latex_of(findings))) == sorted(bold(headline_latex(findings))) == ["100.0", "99.0"]
    assert bold(latex_of(findings, agents=["near", "far"])) == ["99.0"]
    assert bold(latex_of(findings, bold=False)) == bold(latex_of(findings, agents="far")) == []
    assert re.findall(r"n = (\d+)", latex_of(findings)) == ["1", "5"]


def test_the_lowest_is_bold_where_lower_is_better():
    latex = latex_of(findings_of({"e": SCORES}, score={"better": "lower"}))
    assert bold(latex) == ["$-$50.0"] and "lower is better" in latex


def test_plus_minus_gives_the_longer_side_of_a_clipped_interval():
    scores = [100, 100, 99, 98, 80]
    latex = latex_of(findings_of({"e": {"a": scores}}, envs={"e": {"bounds": [0, 100]}}), style="plus_minus")
    assert rf"95.4 $\pm$ {stats.t.ppf(0.975, 4) * stats.sem(scores):.1f}{{*}}" in latex and "longer side" in latex


def test_many_unlike_counts_go_into_their_cells_and_a_gap_stays_a_gap():
    scores = {f"e{env}": {f"a{agent}": range(2 + (env + agent) % 3) for agent in range(4)} for env in range(4)}
    del scores["e0"]["a3"]
    findings = findings_of(scores)
    latex = latex_of(findings)
    assert [latex.count(f"n = {count}") for count in (2, 3, 4)] == [1, 5, 5]
    assert latex.count(r"\textendash") == 1
    with pytest.raises(UserError, match="no runs on these envs"):
        latex_of(findings, envs="e0", agents="a3")


def test_large_tables_with_long_names_are_transposed_or_split_to_fit_and_lose_no_number():
    envs = [f"VeryLongMountainWorldNoFrameskip{env}-v4" for env in range(30)]
    agents = [f"Our method with WIDE words, ablation {agent}" for agent in range(12)]
    means = {
        (env, agent): -100_000 - 1000 * row - column
        for row, env in enumerate(envs)
        for column, agent in enumerate(agents)
    }
    findings = findings_of({env: {agent: means[env, agent] + 100 * NOISE for agent in agents} for env in envs})
    two_columns = (
        r"\documentclass[twocolumn]{article}\usepackage[textwidth=6.75in,textheight=9in,columnsep=.25in]{geometry}"
    )
    for latex, preamble in [
        (latex_of(findings), two_columns),
        (latex_of(findings, width="column", style="plus_minus"), two_columns),
        (headline_latex(findings), r"\documentclass{article}"),
    ]:
        printed = compiled(latex, preamble)
        assert all(f"{-mean:,}" in printed for mean in means.values())
    transposed = latex_of(findings, envs=envs[:2])
    assert transposed.count(r"\toprule") == 1 and "{@{}lrr@{}}" in transposed

"""With too many agents for all pairs, and no baseline, one agent stands in for it."""

from pathlib import Path

import pytest

from helpers import report_on
from seedbed.errors import UserError


def test_51_agents_without_a_baseline_get_a_report():
    rows = [
        f"e{env},a{agent},{seed},{100 * agent + seed}" for env in (0, 1) for agent in range(51) for seed in range(3)
    ]
    rows.remove("e1,a0,0,0"), rows.remove("e1,a0,1,1"), rows.remove("e1,a0,2,2")
    Path("scores.csv").write_text("\n".join(["env,agent,seed,score", *rows]))
    config = {
        "imports": [{"scores": "scores.csv"}],
        "analysis": {"formats": ["png"], "interval": "t"},
        "paper": {"tables": {"main": {"agents": ["a7", "a50"]}}},
    }
    results, findings = report_on(config, draw=True)
    assert set(results.comparisons["other"]) == {"a1"} and len(results.comparisons) == 50 + 49
    assert any("a1." in warning and "analysis.baseline" in warning for warning in findings.warnings)
    with pytest.raises(UserError, match="height: the legend and the title alone take"):
        results.figure("scores", envs="e0", height=0.5, title="a long title " * 30)
    folder = Path("results/imported")
    assert findings.standings.on("e0").leading == ["a50"] and (folder / "report.html").exists()
    for table in ("tables/headline.tex", "paper/main.tex"):
        text = (folder / table).read_text()
        assert text.count(r"\textbf") == text.count(r"\textbf{5,001.0}") == 2

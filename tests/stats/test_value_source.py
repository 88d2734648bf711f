import pytest

from seedbed.stats.runs.value_source import SourceKind, ValueSource

REWARD = "eval/mean_reward"


@pytest.mark.parametrize(
    ("text", "source", "return_tag"),
    [
        ("final_evaluation", ValueSource(SourceKind.FINAL_EVALUATION), REWARD),
        ("final_evaluation: eval/cost", ValueSource(SourceKind.FINAL_EVALUATION, "eval/cost"), None),
        ("best_model", ValueSource(SourceKind.BEST_MODEL), None),
        ("test windy: eval/cost", ValueSource(SourceKind.TEST, "eval/cost", "windy"), None),
        ("test reward", ValueSource(SourceKind.LAST_VALUE, "test reward"), REWARD),
        ("test loss (area)", ValueSource(SourceKind.AREA, "test loss"), None),
        ("episode/return (last 100)", ValueSource(SourceKind.LAST_VALUES, "episode/return", "100"), "episode/return"),
        ("{cost} (at step 1,000)", ValueSource(SourceKind.AT, "{cost}", "step 1,000"), None),
        ("paper.CSV", ValueSource(SourceKind.SCORE_TABLE, detail="paper.CSV"), None),
        ("floor", ValueSource(SourceKind.FLOOR), None),
    ],
)
def test_a_source_is_read_back_from_its_text(text, source, return_tag):
    assert (str(source), ValueSource.parse(text), source.return_tag) == (text, source, return_tag)

"""Where a run's value came from. Its text is the tables' column `score_source`."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from seedbed.logs.libraries import own_return_tag
from seedbed.metrics import RETURN_TAG


class SourceKind(Enum):
    FINAL_EVALUATION = auto()
    BEST_MODEL = auto()
    TEST = auto()
    # These four are taken from a logged series.
    LAST_VALUE = auto()
    LAST_VALUES = auto()
    AREA = auto()
    AT = auto()
    SCORE_TABLE = auto()
    # Of a diverged run.
    FLOOR = auto()


_TEXTS = {
    SourceKind.FINAL_EVALUATION: "final_evaluation",
    SourceKind.BEST_MODEL: "best_model",
    SourceKind.TEST: "test {detail}",
    SourceKind.LAST_VALUE: "{tag}",
    SourceKind.LAST_VALUES: "{tag} (last {detail})",
    SourceKind.AREA: "{tag} (area)",
    SourceKind.AT: "{tag} (at {detail})",
    SourceKind.SCORE_TABLE: "{detail}",
    SourceKind.FLOOR: "floor",
}
# The first that matches counts.
_PATTERNS = {
    SourceKind.LAST_VALUES: r"(?P<tag>.+) \(last (?P<detail>\d+)\)",
    SourceKind.AREA: r"(?P<tag>.+) \(area\)",
    SourceKind.AT: r"(?P<tag>.+) \(at (?P<detail>.+)\)",
    SourceKind.FINAL_EVALUATION: r"final_evaluation(: (?P<tag>.+))?",
    SourceKind.BEST_MODEL: r"best_model(: (?P<tag>.+))?",
    SourceKind.TEST: r"test (?P<detail>.+?)(: (?P<tag>.+))?",
    SourceKind.SCORE_TABLE: r"(?i)(?P<detail>.*\.(csv|tsv|json|jsonl|txt|parquet|xlsx?)(\.gz)?)",
    SourceKind.FLOOR: r"floor",
}
_EVALUATIONS = (SourceKind.FINAL_EVALUATION, SourceKind.BEST_MODEL, SourceKind.TEST)
_SERIES = (SourceKind.LAST_VALUE, SourceKind.LAST_VALUES, SourceKind.AREA, SourceKind.AT)


@dataclass(frozen=True)
class ValueSource:
    kind: SourceKind
    # As the run logged it.
    tag: str = RETURN_TAG
    # The test's name, the number of values, the point in training, or the table's file.
    detail: str = ""

    def __str__(self) -> str:
        text = _TEXTS[self.kind].format(tag=self.tag, detail=self.detail)
        if self.is_an_evaluation and self.tag != RETURN_TAG:
            return f"{text}: {self.tag}"
        return text

    @classmethod
    def parse(cls, text: str) -> "ValueSource":
        """Reads the source of an imported value back from a `run.json` or another experiment's `scores.csv`."""
        if own_return_tag(text) is None:  # A library's "test reward" names no test.
            for kind, pattern in _PATTERNS.items():
                if found := re.fullmatch(pattern, text):
                    return cls(kind, **{name: part for name, part in found.groupdict().items() if part})
        return cls(SourceKind.LAST_VALUE, text)

    @property
    def is_an_evaluation(self) -> bool:
        return self.kind in _EVALUATIONS

    @property
    def return_tag(self) -> str | None:
        """Our tag of the return, if the value is the final policy's return or is taken from a curve of the return."""
        if self.kind in _SERIES:
            return own_return_tag(self.tag)
        if self == ValueSource(SourceKind.FINAL_EVALUATION):
            return RETURN_TAG
        return None

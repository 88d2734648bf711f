"""Where an experiment's files lie. `.work/` holds what steps hand to each other, and can always be made again."""

from dataclasses import dataclass
from pathlib import Path

RESULTS_FORMAT = 1
RUN_CSVS = ("scalars.csv", "progress.csv", "episodes.csv", "evaluations.csv")
TABLES = ("scores", "curves", "summary", "comparisons", "tests", "agents", "thresholds")


@dataclass(frozen=True)
class Layout:
    folder: Path

    @property
    def work(self) -> Path:
        return self.folder / ".work"

    @property
    def plan(self) -> Path:
        return self.work / "plan.json"

    @property
    def findings(self) -> Path:
        return self.work / "findings.pkl"

    @property
    def videos_index(self) -> Path:
        return self.work / "videos.json"

    @property
    def previews(self) -> Path:
        return self.work / "previews"

    def run(self, path: str) -> Path:
        return self.folder / "runs" / path

    def run_work(self, path: str) -> Path:
        return self.work / "runs" / path

    def run_logs(self, path: str) -> Path:
        return self.folder / "logs" / path

    def batch_marker(self, name: str) -> Path:
        return self.work / "batches" / f"{name}.done"

    def game(self, path: str) -> Path:
        return self.folder / "games" / path

    def game_work(self, path: str) -> Path:
        return self.work / "games" / path

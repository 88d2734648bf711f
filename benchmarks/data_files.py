"""What 2 GB of data that an env reads adds to a command with nothing to do, beside hashing that data once.

The commands take turns. A file is hashed again only when its status on disk has changed.
"""

import os
import statistics
from pathlib import Path

from common import make_project, measure, print_header, print_row, scratch, spread

BYTES = 2 * 10**9
ENV = """
from pathlib import Path
import gymnasium as gym


def make():
    for file in Path("data").glob("*.bin"):
        with file.open("rb") as data:
            data.read(1)
    return gym.make("CartPole-v1")
"""
CONFIG = {
    "name": "data",
    "seeds": 2,
    "steps": 100,
    "envs": {"reader": {"entry_point": "reader.make"}},
    "agents": ["a2c"],
    "evaluation": {"episodes": 1, "final_episodes": 1},
}


def finished_project(folder: Path, files: int) -> Path:
    make_project(folder, CONFIG)
    (folder / "reader.py").write_text(ENV)
    (folder / "data").mkdir()
    for number in range(files):
        (folder / f"data/{number}.bin").write_bytes(os.urandom(1000) * (BYTES // files // 1000))
    measure("snakemake", folder=folder)
    return folder


def main() -> None:
    print_header("Data", "Nothing to do, s", "More than without, s", "Against without", "`sha256sum` of it, s")
    with scratch() as folder:
        projects = {files: finished_project(folder / str(files), files) for files in (0, 1, 2000)}
        seconds: dict[int, list[float]] = {files: [] for files in projects}
        for _ in range(5):
            for files, project in projects.items():
                seconds[files].append(measure("snakemake", folder=project).seconds)
        without = statistics.median(seconds[0])
        print_row("none", spread(seconds[0], ".2f", ""), "", "", "")
        for files, words in ((1, "one file"), (2000, "2,000 files")):
            median = statistics.median(seconds[files])
            hashing = measure("sha256sum", *projects[files].glob("data/*")).seconds
            cells = spread(seconds[files], ".2f", ""), f"{median - without:.2f}", f"{median / without:.2f}×"
            print_row(f"2 GB in {words}", *cells, f"{hashing:.1f}")


if __name__ == "__main__":
    main()

"""What a snapshot of a 500-module package adds to planning, beside hashing the same modules, which planning needs.

Each module has 40 functions.
"""

import os
import time
from pathlib import Path

from common import in_new_process, print_header, print_row, scratch

MODULES = 500
FUNCTION = (
    "def f{n}(values, scale=2):\n    total = sum(value * scale for value in values)\n    return total + {n}\n\n\n"
)
CONFIG = {"name": "big", "steps": 1000, "envs": {"e": {"entry_point": "big.Env"}}, "agents": ["ppo", "a2c"]}


def write_package(folder: Path) -> None:
    (folder / "big").mkdir()
    (folder / "big/__init__.py").write_text("".join(f"from . import m{n}\n" for n in range(MODULES)))
    for module in range(MODULES):
        (folder / f"big/m{module}.py").write_text("".join(FUNCTION.format(n=100 * module + n) for n in range(40)))


def seconds(folder: str) -> dict[str, float]:
    from seedbed.config.experiment import expand
    from seedbed.plan.graph import JobGraph
    from seedbed.plan.plan import plan_experiment
    from seedbed.steps.keep_code import keep_code
    from seedbed.usercode.present import PresentCode

    os.chdir(folder)
    experiment = expand(CONFIG)
    started = time.perf_counter()
    PresentCode().import_closure(["big.Env"])
    hashed = time.perf_counter()
    # The modules' syntax is cached by now, so this is all the rest.
    keep_code(JobGraph(plan_experiment(experiment)))
    return {"hash": hashed - started, "snapshot": time.perf_counter() - hashed}


def main() -> None:
    print_header("Command", "Hashing, s", "Snapshot, s", "Against hashing", "Files in the store")
    with scratch() as folder:
        write_package(folder)
        for command in ("the first", "nothing edited", "one module edited"):
            if command == "one module edited":
                (folder / "big/m7.py").write_text("X = 1\n")
            took = in_new_process(seconds, str(folder)).answer
            stored = len(list(folder.glob("results/.store/code/files/*")))
            ratio = f"{took['snapshot'] / took['hash']:.2f}×"
            print_row(command, f"{took['hash']:.2f}", f"{took['snapshot']:.2f}", ratio, stored)


if __name__ == "__main__":
    main()

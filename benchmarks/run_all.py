"""Runs the named benchmarks, or all of them, one after another. Leave the machine otherwise idle."""

import subprocess
import sys
from pathlib import Path

ALL = (
    "training_speed",
    "team_speed",
    "end_to_end",
    "agreement",
    "zoo_agreement",
    "env_seeds",
    "checkpoints",
    "resumes",
    "monitor",
    "reading",
    "tables",
    "writing",
    "merging",
    "scale",
    "cluster",
    "figures",
    "watch",
    "snapshots",
    "data_files",
    "scripts",
    "verdicts",
    "interval_coverage",
    "decide",
    "tuning",
    "chaos",
)

if __name__ == "__main__":
    failed = []
    for name in sys.argv[1:] or ALL:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)

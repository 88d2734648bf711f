"""SLURM's commands, for a scheduler that runs nothing. A test says how each job ends."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

# A job is the files ID.call and ID.state, and ID.cluster if it is not on the login node's own cluster.
# Once `limit` jobs run, `sbatch` fails with the text of `refusal`.
_PRELUDE = """
cluster= option='--clusters[= ]([a-z]+)'
[[ "$*" =~ $option ]] && cluster=${BASH_REMATCH[1]}
is_asked_for() {
  local own=
  [ -e "$1.cluster" ] && own=$(< "$1.cluster")
  [ -s "$1.state" ] && [[ $cluster = all || $cluster = "$own" ]]
}
"""
_COMMANDS = {
    "sbatch": """
if [ -e refusal ] && [ "$(grep -ls RUNNING ./*.state | wc -l)" -ge "$(cat limit)" ]; then cat refusal >&2; exit 1; fi
exec 9> lock && flock 9
id=$(($(cat last 2> /dev/null || echo 0) + 1))
echo $id > last
printf '%s\\0' "$@" > $id.call
[ -f "${!#}" ] && cat "${!#}" >> $id.call
[ -n "$cluster" ] && echo $cluster > $id.cluster
echo RUNNING > $id.state
echo "$id${cluster:+;$cluster}"
""",
    "squeue": """
[ -n "$cluster" ] && echo "CLUSTER: $cluster"
for file in [0-9]*.state; do
  id=${file%.state}
  is_asked_for "$id" && read -r state < "$file" || continue
  case "$* " in
    *--jobs*) [[ "$* " = *"--jobs $id "* ]] && echo "$state" ;;
    *--user*) [ "$state" = RUNNING ] && echo "$id" ;;
    *) echo "$id|$state" ;;
  esac
done
true
""",
    "scancel": 'for id in "$@"; do is_asked_for "$id" && echo CANCELLED > "$id.state"; done; true',
    "scontrol": "echo 'MinJobAge = 600 sec'; echo 'MaxArraySize = 1001'",
    "sinfo": "echo 'main*'",
    "sacctmgr": "echo physics",
    "sacct": "true",
}


@dataclass
class MockJob:
    id: int
    words: list[str]
    state_file: Path

    def option(self, name):
        """The value of one of sbatch's options, or None."""
        for word, following in zip(self.words, [*self.words[1:], None], strict=True):
            if word == name or word.startswith(f"{name}="):
                return word.partition("=")[2] or following
        return None

    @property
    def state(self):
        return self.state_file.read_text().strip()

    def end(self, state):
        self.state_file.write_text(f"{state}\n")


class MockSlurm:
    def __init__(self, folder):
        self.folder = folder = Path(folder).absolute()
        (folder / "bin").mkdir(parents=True)
        for name, body in _COMMANDS.items():
            script = folder / "bin" / name
            script.write_text(
                f"#!/bin/bash\ncd {shlex.quote(str(folder))}\necho $EPOCHREALTIME {name} >> calls{_PRELUDE}{body}"
            )
            script.chmod(0o755)

    def environment(self, base=os.environ):
        return {**base, "PATH": f"{self.folder / 'bin'}{os.pathsep}{base['PATH']}"}

    def refuse(self, text, from_jobs=0):
        (self.folder / "limit").write_text(str(from_jobs))
        (self.folder / "refusal").write_text(text)

    def accept(self):
        (self.folder / "refusal").unlink()

    def jobs(self):
        ids = sorted(int(path.stem) for path in self.folder.glob("*.state"))
        calls = {id: (self.folder / f"{id}.call").read_text().split("\0") for id in ids}
        return [MockJob(id, words, self.folder / f"{id}.state") for id, words in calls.items()]

    def calls(self):
        """The time and the command of each call."""
        lines = (self.folder / "calls").read_text().splitlines() if (self.folder / "calls").exists() else []
        return [(float(time), name) for time, name in map(str.split, lines)]

"""What a study of many runs costs the login node and the scheduler, beside a Snakefile of one trivial job a run.

No run has trained, the SLURM commands are mocks, and the limit is the profiles' 100 jobs. In a study of 200 runs or
more, a run is one of Snakemake's jobs, and up to 50 share the job that publishes them.
"""

import argparse
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from common import ONE_THREAD, make_project, print_header, print_row, scratch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from mock_slurm import MockSlurm

TRIVIAL = """
rule all:
    input: expand("{{n}}.out", n=range({runs}))
rule one:
    output: "{{n}}.out"
    shell: "touch {{output}}"
"""


def study(folder: Path, runs: int, pack: int) -> Path:
    agent = {"resources": {"pack": pack}, "sweep": {"params.gamma": [(90 + n) / 100 for n in range(10)]}}
    config = {"name": "b", "seeds": runs // 10, "steps": 10**6, "envs": ["Pendulum-v1"], "agents": {"ppo": agent}}
    return make_project(folder, config | {"precheck": False})


def watch(name: str, project: Path, profile: str, seconds: float) -> None:
    """The profile's 100 jobs are submitted, and then run for as long as this watches."""
    slurm = MockSlurm(project / "scheduler")
    started = time.time()
    command = ["snakemake", "--profile", f"profiles/{profile}"]
    with (project / "output.log").open("w") as log:
        environment = slurm.environment(ONE_THREAD)
        snakemake = psutil.Popen(command, cwd=project, env=environment, stdout=log, stderr=subprocess.STDOUT)
    try:
        while len(slurm.jobs()) < 100:
            if snakemake.poll() is not None:
                raise RuntimeError((project / "output.log").read_text()[-4000:])
            time.sleep(1)
        full, cpu_before = time.time(), sum(snakemake.cpu_times()[:4])
        time.sleep(seconds)
        cpu_share = (sum(snakemake.cpu_times()[:4]) - cpu_before) / seconds
        status = Path(f"/proc/{snakemake.pid}/status").read_text()
    finally:
        with suppress(psutil.NoSuchProcess):
            snakemake.kill()
    first = min(at for at, command in slurm.calls() if command == "sbatch")
    print_row(
        name,
        f"{first - started:.0f}",
        sum(at <= full for at, _ in slurm.calls()),
        f"{sum(at > full for at, _ in slurm.calls()) * 60 / seconds:.1f}",
        f"{cpu_share:.0%}",
        int(status.split("VmHWM:")[1].split()[0]) // 1024,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=90, help="how long to watch the full queue")
    arguments = parser.parse_args()
    columns = ("First submission, s", "Calls for 100 jobs", "Then calls a minute", "Then CPU", "Peak MB")
    print_header(f"{arguments.runs:,} runs", *columns)
    with scratch() as root:
        watch("Seedbed, SLURM, `pack: 4`", study(root / "slurm", arguments.runs, 4), "slurm", arguments.seconds)
        watch("Seedbed, generic", study(root / "generic", arguments.runs, 1), "cluster-generic", arguments.seconds)
        shutil.copytree(root / "slurm/profiles", root / "trivial/profiles")
        (root / "trivial/Snakefile").write_text(TRIVIAL.format(runs=arguments.runs))
        watch("Trivial jobs, SLURM", root / "trivial", "slurm", arguments.seconds)

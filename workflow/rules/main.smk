from snakemake.utils import min_version

from seedbed.pipeline.graph import JobGraph

min_version("9.20")

SEEDBED = JobGraph(workflow)


wildcard_constraints:
    run="[^/]+/[^/]+/seed-[^/]+",
    stored=".*[0-9a-f]{20}",
    game=".+/games/[^/]+/seed-[0-9]+",
    round="[0-9]+",


rule seedbed:
    input:
        f"{SEEDBED.out}/report.html",
        f"{SEEDBED.work}/findings.pkl",
        expand("{out}/tables/{table}.csv", out=SEEDBED.out, table=SEEDBED.tables),
    localrule: True


include: "train.smk"
include: "logs.smk"
include: "games.smk"
include: "analysis.smk"


onstart:
    SEEDBED.start()


onsuccess:
    print(SEEDBED.farewell())


onerror:
    print("`seedbed status` shows each run, and `seedbed report --partial` reports on what exists.")

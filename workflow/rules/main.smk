from snakemake.utils import min_version

from seedbed.snakemake_adapter.rules import Rules as SeedbedRules

min_version("9.27.2")

SEEDBED = SeedbedRules(workflow)


wildcard_constraints:
    run="[^/]+/[^/]+/seed-[^/]+",
    stored=".*[0-9a-f]{20}",


rule seedbed:
    input:
        SEEDBED.pattern(SEEDBED.layout.report),
        SEEDBED.tables,
    localrule: True


include: "train.smk"
include: "logs.smk"
include: "decisions.smk"
include: "games.smk"
include: "analysis.smk"
include: "published.smk"

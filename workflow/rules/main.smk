# train ─┬► merge_events ─► export_csv ─┬► aggregate ─► plot ─► report
#        └► evaluate ───────────────────┘
#
# Each job runs the script of its rule's name in ../scripts/, on a file that holds all of its settings.
# Published outputs are marked `update`: they may be a run's last copy, so Snakemake must not delete them before a job.
from snakemake.utils import min_version

min_version("9.20")


include: "common.smk"


rule seedbed:
    """All that the config asks for."""
    input:
        f"{SEEDBED.results}/report.html",
        SEEDBED.tables,
    localrule: True


include: "train.smk"
include: "logs.smk"
include: "rounds.smk"
include: "aggregate.smk"
include: "report.smk"

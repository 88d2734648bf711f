from snakemake.utils import min_version

import seedbed

min_version("9.20")


# The rules read config.yaml, or in its place the files given by --configfile.
include: seedbed.workflow_file()


rule all:
    default_target: True
    input:
        rules.seedbed.input,
    localrule: True

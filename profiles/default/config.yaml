# A workstation. Snakemake applies these keys under the cluster profiles too.
cores: all
# One failed run stops no other.
keep-going: true
# Each run has its own lock, so after a kill the same command just carries on.
nolock: true
rerun-incomplete: true
# Seedbed's plan files and fingerprints track settings and code.
rerun-triggers: mtime
scheduler: seedbed
# It shows the live view. List any logger of your own beside it.
logger: [seedbed]
quiet: [rules, host]

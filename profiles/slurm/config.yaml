# snakemake --profile profiles/slurm   (needs Seedbed's `cluster` extra)
executor: seedbed
seedbed-cluster: slurm
jobs: 100
# A run that meets its time limit checkpoints and is submitted again.
# Seedbed ends that after three jobs in a row without progress.
retries: 1000
# sacct hangs without an accounting database, and after scancel.
slurm-status-command: squeue
latency-wait: 60
local-cores: 2
# For agents that set no `resources` of their own.
default-resources:
  mem_mb: 2000
  runtime: 240  # minutes
  # slurm_account: my-project
  # slurm_partition: compute

# snakemake --profile profiles/cluster-generic   (needs Seedbed's `cluster` extra)
# These commands are SLURM's. Replace them with your scheduler's, such as qsub and qdel.
executor: seedbed
seedbed-cluster: cluster-generic
cluster-generic-submit-cmd: >-
  sbatch --parsable --job-name=seedbed-{rule} --output=.snakemake/seedbed-%j.log --cpus-per-task={threads}
  --mem={resources.mem_mb} --time={resources.runtime} $(test {resources.gpu} = 0 || echo --gpus={resources.gpu})
cluster-generic-status-cmd: bash profiles/cluster-generic/status.sh
cluster-generic-cancel-cmd: scancel
jobs: 100
# A run that meets its time limit checkpoints and is submitted again.
# Seedbed ends that after three jobs in a row without progress.
retries: 1000
latency-wait: 60
local-cores: 2
# For agents that set no `resources` of their own.
default-resources:
  mem_mb: 2000
  runtime: 240  # minutes
  gpu: 0

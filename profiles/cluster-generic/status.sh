#!/usr/bin/env bash
# Prints running, success or failed for the job whose id is $1.
# For a job on another cluster, that is ID;CLUSTER.
IFS=';' read -r id cluster <<< "$1"
# Snakemake asks about each job in turn. One list of the jobs that are under way answers most of that.
list=.snakemake/seedbed-jobs$cluster.txt
if [ -z "$(find "$list" -newermt '10 seconds ago' 2> /dev/null)" ]; then
  squeue ${cluster:+"--clusters=$cluster"} --noheader --user "$(id -un)" --states=PENDING,RUNNING --format %i > "$list" 2> /dev/null
fi
if grep -qxF "$id" "$list"; then
  echo running
  exit
fi
state=$(squeue ${cluster:+"--clusters=$cluster"} --noheader --states=all --jobs "$id" --format %T 2>&1 | grep -v '^CLUSTER:')
case "$state" in
  # The scheduler forgets old jobs. Then it counts whether the job's output exists.
  COMPLETED | "" | *"Invalid job id"*) echo success ;;
  BOOT_FAIL | CANCELLED* | DEADLINE | FAILED | NODE_FAIL | OUT_OF_MEMORY | PREEMPTED | TIMEOUT) echo failed ;;
  *) echo running ;;
esac

#!/usr/bin/env bash
# Prints running, success or failed for the job whose id is $1.
state=$(squeue --noheader --states=all --jobs "${1%%;*}" --format %T 2>&1)
case "$state" in
  # The scheduler forgets old jobs; Snakemake then goes by whether the job's output exists.
  COMPLETED | "" | *"Invalid job id"*) echo success ;;
  BOOT_FAIL | CANCELLED* | DEADLINE | FAILED | NODE_FAIL | OUT_OF_MEMORY | PREEMPTED | TIMEOUT) echo failed ;;
  *) echo running ;;
esac

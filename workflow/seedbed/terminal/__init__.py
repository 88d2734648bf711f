"""What a `snakemake` command shows while its jobs run, and when they have ended."""

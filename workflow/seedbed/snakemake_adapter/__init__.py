"""Ties the plan to Snakemake."""

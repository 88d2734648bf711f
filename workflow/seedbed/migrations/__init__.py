"""All that knows older formats. Only the entry points import it: `cli/`, `snakemake_adapter/rules.py` and the scripts.

Each step writes whole files and can be repeated, and a folder's `format.json` comes last. So a kill loses nothing.
"""

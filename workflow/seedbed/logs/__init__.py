"""Reads, merges and writes event files and CSV logs."""

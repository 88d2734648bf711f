"""Reads an imported run."""

"""Packs a finished experiment for its readers."""

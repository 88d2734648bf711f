"""Joins runs' curves into bands."""

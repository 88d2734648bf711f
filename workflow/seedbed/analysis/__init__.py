"""Alignment and statistics: pure functions on arrays and frames."""

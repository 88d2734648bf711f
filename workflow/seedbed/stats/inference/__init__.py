"""Intervals, comparisons and verdicts, from arrays of scores."""

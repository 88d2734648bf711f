"""Tries a run's env and agent before it trains."""

"""Logs and scores that come as tables: CSV, JSON, monitor files and MLflow's folders."""

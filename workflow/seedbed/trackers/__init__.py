"""Sends runs to W&B and MLflow as they train, and ended runs to any writer."""

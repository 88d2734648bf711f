"""The config's keys, as Pydantic models."""

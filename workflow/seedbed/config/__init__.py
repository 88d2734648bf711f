"""Reads an experiment's config and expands it into fully resolved run specs."""

"""CSV logs, monitor files and tables of scores."""

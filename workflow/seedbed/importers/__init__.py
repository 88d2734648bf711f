"""Other libraries' logs and tables of scores."""

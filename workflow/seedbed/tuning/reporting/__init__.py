"""A search's figures, files and sentences."""

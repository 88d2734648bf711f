"""The steps of a game."""

"""A game's figures."""

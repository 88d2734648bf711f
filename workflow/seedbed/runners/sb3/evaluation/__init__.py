"""Plays policies: evaluations, scripted players and videos."""

"""Figures, typeset tables and the HTML report."""

"""Figures and tables at the size at which a paper prints them."""

"""The parts of `report.html`, which `reporting/html.py` puts together."""

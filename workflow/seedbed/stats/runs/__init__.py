"""Takes metrics from single runs."""

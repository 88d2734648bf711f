"""An experiment's folder: its paths, records and stamps, and `seedbed.load`."""

"""`seedbed watch`: the report's page, kept current from the logs of runs that train. It changes no file."""

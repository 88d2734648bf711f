"""Warm starts: the commands that tests start are forks of one process that has imported the libraries.

Those imports take several times as long as a tiny study. So `snakemake`, `seedbed` and the `env` that starts each of
Seedbed's scripts are stand-ins on the tests' PATH. A stand-in is a client of Seedbed's own fork server: it hands over
its arguments, folder, variables and streams, passes on SIGINT, SIGTERM and its own death, and ends as the fork ends.

A command starts cold, as do all below it, if a fork could not be what was asked for: in a session of its own, under
other limits, or with other values of the variables that libraries read as they are imported.

A fork has another process id and parent than its stand-in, and at its end closes no file that was left open. A test
that depends on such things, or on what is imported, has `@pytest.mark.cold`.
"""

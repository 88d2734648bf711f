"""Starts local jobs as forks of one process that has imported the libraries, which take longer than a short run.

That server never runs a job or any code of the user's, so each job begins as a new process would after its imports.
A job's command is a small client. It hands over its streams, passes signals on, and ends as the fork ends.
"""

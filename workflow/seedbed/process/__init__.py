"""The fork server, the supervisor, and running a function in another process."""

"""From runs to findings: alignment, statistics and tables. Nothing here reads or writes a file."""

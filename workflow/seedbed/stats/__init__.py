"""From runs to findings: alignment, statistics and tables. Nothing here knows where files lie."""

"""`report.html`, and its parts."""

"""From findings to files: tables, figures and the HTML report."""

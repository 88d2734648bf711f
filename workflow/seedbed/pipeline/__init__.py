"""The steps of the workflow: each joins the other packages to the files of one experiment."""

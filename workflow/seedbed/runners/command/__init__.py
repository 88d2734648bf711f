"""`command:` trains a run with the user's own script, in any interpreter."""

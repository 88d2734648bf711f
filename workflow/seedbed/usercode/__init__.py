"""The user's code: which files it is, copies of them by content, and running a job from those copies."""

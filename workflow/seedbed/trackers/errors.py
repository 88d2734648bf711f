"""What a tracker's client raises."""

from seedbed.errors import UserError


class RefusedError(UserError):
    """The tracker works, and has refused one run."""

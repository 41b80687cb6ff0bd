"""The error that is the user's to fix."""


class SeqrecError(Exception):
    """A mistake in the input or the settings. The message names the cause and the fix."""

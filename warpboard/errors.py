"""The one error that users are meant to see."""


class UsageError(Exception):
    """Bad input or an unfit machine. Its message is one line: the cause, then the remedy."""

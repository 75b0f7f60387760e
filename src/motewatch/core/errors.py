"""Errors whose message is meant for the user."""


class MotewatchError(Exception):
    """A failure that one line explains: the place, the cause and, where known, the remedy."""


class InputError(MotewatchError, ValueError):
    """The data or an argument cannot be used as given."""

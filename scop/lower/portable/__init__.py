"""Copy the user's pure functions, with all that they use, as text for a device's file."""


class NotPortable(Exception):
    """The argument completes the sentence "it calls 'f', which ..."."""

"""The one exception that means "the user can fix this"."""


class PosekitError(Exception):
    """A fault in the user's input. The message names the cause and the fix, and is shown alone."""

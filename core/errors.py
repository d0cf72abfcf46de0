"""The error that every layer raises for something the user can mend."""


class UserError(ValueError):
    """Names the cause, and the way on, in one line. The command prints it without a traceback."""

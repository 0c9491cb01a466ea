"""The one kind of failure that a command reports without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the next step."""

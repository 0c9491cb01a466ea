"""Leaves that import nothing above them: words, logs, files, flags, statistics and printing."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the next step."""

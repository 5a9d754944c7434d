"""Failures that are reported to the user as a message and an exit status, without a traceback."""


class LabError(Exception):
    """A fault in mrclab itself."""

    exit_status = 4


class InputError(LabError):
    """The user's input is wrong. The message says where, and what would be right."""

    exit_status = 2


class MissingToolError(LabError):
    """A tool is missing. The message says how to get it."""

    exit_status = 3

"""Errors meant for the user. The command line prints them as one line, with no traceback."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class TickvaneError(Exception):
    """The message names the cause and, where there is one, the fix."""


class StateError(TickvaneError):
    """Saved state cannot go on as it is. The service adds how to run `tickvane reset`."""


def explain(error: "ValidationError") -> str:
    """One line that names each bad field, and never its value, which may be a secret."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors()
    )

"""The client as the commands use it: set up from the environment, and failing with an exit code."""

import os
from enum import IntEnum
from pathlib import Path

from service.client import DEFAULT_URL, Client, ClientError


class ExitCode(IntEnum):
    FAILED = 1
    MISUSED = 2
    UNAVAILABLE = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class CommandError(Exception):
    """The command failed. The message names the cause and the remedy."""

    exit_code = ExitCode.FAILED


class UsageError(CommandError):
    """The command line or its environment makes no sense."""

    exit_code = ExitCode.MISUSED


class InterruptedCommandError(CommandError):
    """The user pressed Ctrl-C."""

    exit_code = ExitCode.INTERRUPTED


def connect() -> Client:
    key = os.environ.get("RBM_API_KEY", "").strip()
    if not key.isprintable():
        raise UsageError("RBM_API_KEY has a line break or another control character in it.")
    try:
        return Client(os.environ.get("RBM_URL", "").strip() or DEFAULT_URL, key or None)
    except ValueError:
        raise UsageError(f"RBM_URL is malformed. It should look like {DEFAULT_URL}.") from None


def explain(error: ClientError) -> tuple[str, ExitCode]:
    """The error in the command line's own terms."""
    if error.code == "unauthorized":
        return "The API key is missing or wrong. Set RBM_API_KEY to the service's key.", ExitCode.FAILED
    if error.code == "unreachable":
        return f"{error} Start one with `rbm serve`, or set RBM_URL.", ExitCode.UNAVAILABLE
    if error.code == "wrong-address":
        return f"{error} Is RBM_URL the service's address?", ExitCode.UNAVAILABLE
    message = str(error)
    if collection := error.problem.get("collection"):
        message = message.replace(f"GET /v1/{collection}", f"`rbm {collection}`")
        # A file that does not exist is taken for a name.
        if (path := Path(error.problem["reference"])).suffix and not path.exists():
            message += " No file has that name either."
    return message, ExitCode.UNAVAILABLE if error.is_temporary else ExitCode.FAILED

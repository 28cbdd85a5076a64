"""How a command can end badly. `main` prints the message and exits with the code."""

from enum import IntEnum


class ExitCode(IntEnum):
    FAILED = 1
    MISUSED = 2
    UNAVAILABLE = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class CommandError(Exception):
    """The command failed. The message names the cause and the remedy."""

    exit_code = ExitCode.FAILED


class RefusedError(CommandError):
    """The service refused what it was sent."""

    def __init__(self, detail: str, status: int) -> None:
        super().__init__(detail)
        self.status = status


class UsageError(CommandError):
    """The command line or its environment makes no sense."""

    exit_code = ExitCode.MISUSED


class UnavailableError(CommandError):
    """The service is out of reach or busy; the same command can succeed later."""

    exit_code = ExitCode.UNAVAILABLE


class InterruptedCommandError(CommandError):
    """The user pressed Ctrl-C."""

    exit_code = ExitCode.INTERRUPTED

"""Turning whatever goes wrong inside a reader into a message for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from rbm_engine.errors import EngineError, InvalidInputError, LimitError, StoppedError


@contextmanager
def damage_reported(format_name: str) -> Iterator[None]:
    """Wrap calls to a format's library: on a damaged file, they raise nearly every kind of exception."""
    try:
        yield
    except (EngineError, StoppedError):
        raise
    except MemoryError as error:
        raise LimitError(f"The {format_name} file does not fit in memory. Send a smaller one.") from error
    except Exception as error:
        cause = str(error)[:120].encode("ascii", "replace").decode() or type(error).__name__
        raise damaged(format_name, cause) from error


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """Say which of several files a refusal is about."""
    try:
        yield
    except EngineError as error:
        raise type(error)(f"In {part}: {error}") from error


def damaged(format_name: str, cause: str) -> InvalidInputError:
    return InvalidInputError(
        f"The {format_name} file is damaged or truncated ({cause}). Save it again, or upload it again."
    )


def check_size(format_name: str, declared: int, found: int) -> None:
    if declared != found:
        cause = f"its header declares {declared:,} bytes of values, and {max(found, 0):,} follow"
        raise damaged(format_name, cause)


def pickled() -> InvalidInputError:
    return InvalidInputError(
        "Pickled data is not accepted, because loading it can run code. "
        "Save plain arrays of numbers or text with numpy.savez."
    )


def quoted(text: object) -> str:
    """A user's text, short and printable enough for a message."""
    full = str(text)
    return repr(full if len(full) <= 60 else full[:57] + "...")


def listed(texts: Iterable[object]) -> str:
    first = [quoted(text) for text in islice(texts, 9)]
    return ", ".join(first[:8] + ["..."] * (len(first) > 8))

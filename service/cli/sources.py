"""Arguments that can be a file, or the name of something in the service."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from service.cli.errors import RefusedError


def names_a_file(argument: str) -> bool:
    return "/" in argument or Path(argument).is_file()


@contextmanager
def noting_mistyped_files(*arguments: str) -> Iterator[None]:
    """A file that does not exist is taken for a name, so the service's refusal tells only half."""
    try:
        yield
    except RefusedError as error:
        if error.status == 404 and any(repr(argument) in str(error) for argument in arguments):
            raise RefusedError(f"{error} No file has that name either.", error.status) from None
        raise

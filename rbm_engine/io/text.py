"""The lines of a text file, a bounded amount at a time."""

from collections.abc import Generator, Iterable, Iterator
from typing import IO, TypeAlias

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.io.limits import MEBIBYTE

Line: TypeAlias = tuple[int, str]  # its number from 1, and its text

_LONGEST_LINE = 4 * MEBIBYTE


def numbered_lines(file: IO[bytes]) -> Generator[Line, None, None]:
    """From the start of a file on disk, without line endings or blank lines."""
    with open(file.fileno(), encoding="utf-8-sig", closefd=False) as text:
        text.seek(0)
        try:
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
                if "\0" in line:
                    raise _not_text()
                if len(line) == _LONGEST_LINE:
                    raise LimitError(
                        f"Line {number} is over the limit of {_LONGEST_LINE:,} characters. "
                        "Put one case on each line, or send an .npy file."
                    )
                if not line.isspace():
                    yield number, line.rstrip("\n")
        except UnicodeDecodeError as error:
            raise _not_text() from error


def batches(lines: Iterable[Line]) -> Iterator[list[Line]]:
    batch: list[Line] = []
    size = 0
    for line in lines:
        batch.append(line)
        size += len(line[1]) + 100  # what Python spends on holding a line
        if size > MEBIBYTE and len(batch) > 5:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _not_text() -> InvalidInputError:
    return InvalidInputError(
        "The file is neither UTF-8 text nor a known binary format (.npy, .npz, .mat from version 5, HDF5, "
        'IDX or zip). If it is a table, save it as "CSV UTF-8".'
    )

"""A text file's encoding, and its lines a bounded amount at a time."""

import math
import re
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import IO, TypeAlias

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.archives import pieces
from rbm_engine.files.limits import MEBIBYTE

Line: TypeAlias = tuple[int, str]  # its number from 1, and its text

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LONGEST_LINE = 4 * MEBIBYTE
_MOST_LINES_IN_A_CELL = 200
_OPENS_CELL = re.compile(r'(?<![^,;|\s])"')  # unlike the mark for inches


def find_encoding(file: IO[bytes]) -> str:
    """UTF-8, or one of the two that Excel also saves."""
    from charset_normalizer import from_bytes

    file.seek(0)
    evidence = b"".join(piece for piece in pieces(file) if not piece.isascii())
    file.seek(0)
    # With no threshold every encoding that fits is a match: a table is too unlike prose for ranking them.
    matches = from_bytes(evidence, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not matches:
        raise _not_text()
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def numbered_lines(file: IO[bytes]) -> Generator[Line, None, None]:
    """From the start of a UTF-8 file on disk, without line endings or blank lines."""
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


def records(lines: Iterator[Line]) -> Iterator[Line]:
    """Join the lines of a quoted cell that runs over several."""
    for number, text in lines:
        if '"' in text and text.count('"') % 2 and not text.startswith("#") and _OPENS_CELL.search(text):
            parts = [text]
            for _, rest in islice(lines, _MOST_LINES_IN_A_CELL):
                parts.append(rest)
                if rest.count('"') % 2:
                    break
            else:
                raise InvalidInputError(f"Line {number} has an unclosed quote. Close it, or remove it.")
            text = " ".join(parts)
        yield number, text


def batches(lines: Iterable[Line]) -> Iterator[list[Line]]:
    batch: list[Line] = []
    size = 0
    for line in lines:
        batch.append(line)
        size += len(line[1]) + 100  # what Python spends on holding a line
        if size > 2 * MEBIBYTE and len(batch) > 5:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _not_text() -> InvalidInputError:
    return InvalidInputError(
        "The file is neither text nor a known binary format (.npy, .npz, .mat from version 5, HDF5, IDX, "
        'xlsx, Parquet or zip). If it is a table, save it as "CSV UTF-8".'
    )

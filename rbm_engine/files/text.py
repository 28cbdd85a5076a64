"""A text file in UTF-8, and its lines."""

import codecs
from collections.abc import Generator
from typing import IO, TypeAlias

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.archives import pieces
from rbm_engine.files.limits import MEBIBYTE

Line: TypeAlias = tuple[int, str]  # its number from 1, and its text

_EXCEL_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
_LONGEST_LINE = 4 * MEBIBYTE


def find_encoding(file: IO[bytes]) -> str:
    """One of those that Excel saves. Detectors are too often wrong about tables in any other."""
    import chardet

    evidence = b"".join(piece for piece in pieces(file) if not piece.isascii())
    found = chardet.detect(evidence, max_bytes=len(evidence) + 1, include_encodings=_EXCEL_ENCODINGS)
    return found["encoding"] or "utf-8"


def write_as_utf8(file: IO[bytes], encoding: str, target: IO[bytes]) -> None:
    file.seek(0)
    try:
        for number, text in enumerate(codecs.iterdecode(pieces(file), encoding)):
            target.write((text if number else text.removeprefix("\ufeff")).encode())
    except UnicodeError as error:
        raise _not_text() from error


def numbered_lines(file: IO[bytes]) -> Generator[Line, None, None]:
    """From the start of a UTF-8 file on disk, without line endings."""
    with open(file.fileno(), encoding="utf-8-sig", closefd=False) as text:
        text.seek(0)
        done = 0
        try:
            while block := text.read(MEBIBYTE // 4) + text.readline(_LONGEST_LINE):
                lines = block.removesuffix("\n").split("\n")
                if "\0" in block:
                    raise _not_text()
                if len(lines[-1]) >= _LONGEST_LINE:
                    raise LimitError(
                        f"Line {done + len(lines)} is over the limit of {_LONGEST_LINE:,} characters. "
                        "Put one case on each line, or send an .npy file."
                    )
                yield from enumerate(lines, done + 1)
                done += len(lines)
        except UnicodeDecodeError as error:
            raise _not_text() from error


def _not_text() -> InvalidInputError:
    return InvalidInputError(
        "The file is neither text nor a known binary format (.npy, .npz, .mat from version 5, HDF5, IDX, "
        'Excel, Parquet or zip). If it is a table, set encoding, or save it as "CSV UTF-8".'
    )

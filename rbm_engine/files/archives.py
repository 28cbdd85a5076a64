"""Unpacking gzip, bzip2 and zip within the limits."""

import io
import zipfile
from collections.abc import Iterator
from typing import IO

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import damage_reported, pickled
from rbm_engine.files.limits import MEBIBYTE, Limits

# Small files may shrink by any factor: they unpack in a moment.
_RATIO_APPLIES_FROM = 32 * MEBIBYTE
_ZIP_INDEX_ENTRY = b"PK\x01\x02"
_SMALLEST_ZIP_INDEX_ENTRY = 46


def check_unpacked(unpacked: int, packed: int, limits: Limits) -> None:
    limits.check("max_decompressed_bytes", unpacked, "The file's unpacked size in bytes")
    if unpacked > _RATIO_APPLIES_FROM:
        limits.check("max_compression_ratio", unpacked / max(packed, 1), "The file's compression ratio")


def pieces(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: file.read(MEBIBYTE), b"")


def unpack(
    unpacked: IO[bytes] | io.BufferedIOBase, source: IO[bytes], target: IO[bytes], limits: Limits
) -> None:
    """Write what comes out of `source` to `target`, and stop as soon as they prove a bomb."""
    for piece in pieces(unpacked):
        check_unpacked(target.tell() + len(piece), source.tell(), limits)
        target.write(piece)


def open_zip(file: IO[bytes], limits: Limits) -> zipfile.ZipFile:
    """An archive whose members are all safe to read: zipfile never inflates past a declared size."""
    size = file.seek(0, io.SEEK_END)
    if size > limits.max_archive_files * _SMALLEST_ZIP_INDEX_ENTRY:
        # zipfile builds an object for every entry before it can be asked how many there are.
        file.seek(0)
        entries = sum(piece.count(_ZIP_INDEX_ENTRY) for piece in pieces(file))
        limits.check("max_archive_files", entries, "The number of files in the zip")
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    limits.check("max_archive_files", len(members), "The number of files in the zip")
    check_unpacked(sum(member.file_size for member in members), size, limits)
    # zipfile puts no bound on what one read of a bzip2 or LZMA member unpacks.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InvalidInputError("The zip uses an unusual compression method. Make it again with deflate.")
    if any(member.filename.endswith("/data.pkl") for member in members):  # torch.save
        raise pickled()
    return archive


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limits: Limits) -> bytes:
    limits.reserve(member.file_size)
    with damage_reported("zip"), archive.open(member) as file:
        return file.read(member.file_size)  # without a length, zipfile inflates all before it counts


def visible_members(archive: zipfile.ZipFile) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    """The files by path, without those that macOS and Windows leave behind."""
    members = {}
    for member in archive.infolist():
        *folders, name = member.filename.replace("\\", "/").split("/")
        path = (*(folder for folder in folders if folder not in ("", ".", "..")), name)
        hidden = any(part.startswith((".", "__MACOSX")) for part in path)
        if not hidden and name.lower() not in ("", "thumbs.db", "desktop.ini"):
            members[path] = member
    return members

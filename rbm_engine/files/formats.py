"""Recognising a file by its content, and handing it to its format's reader."""

import bz2
import codecs
import gzip
import io
import math
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from rbm_engine.errors import InvalidInputError
from rbm_engine.files import matlab, npy
from rbm_engine.files.archives import open_zip, unpack, visible_members
from rbm_engine.files.failures import check_size, damage_reported, listed, pickled
from rbm_engine.files.json_body import read_json
from rbm_engine.files.limits import MEBIBYTE, Budget, Limits
from rbm_engine.files.named_arrays import TEXT, UNREADABLE, Arrays
from rbm_engine.files.text import find_encoding, write_as_utf8

PathLike: TypeAlias = str | os.PathLike[str]
TableFormat: TypeAlias = Literal["table", "xlsx", "xls", "parquet", "arff", "records"]
Format: TypeAlias = Literal[TableFormat, "libsvm", "npy", "npz", "mat", "hdf5", "idx", "json", "pictures"]
Compression: TypeAlias = Literal["gzip", "bzip2", "zip"]
Kind: TypeAlias = Literal[Format, Compression, "picture"]

PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif"),
    *(".pgm", ".pbm", ".ppm"),
)
JSON_LINES = rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{"

_HDF5 = b"\x89HDF\r\n\x1a\n"
_EARLY_LINE = rb"(?s:.{0,4096}?)(?<![^\r\n])(\xef\xbb\xbf)?"
_SIGNATURES: dict[bytes, Kind] = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]": "bzip2",
    rb"PK(\x03\x04|\x05\x06)": "zip",
    npy.MAGIC: "npy",
    rb"MATLAB \d\.\d MAT-file|.{124}(\x00\x01IM|\x01\x00MI)": "mat",
    rb"(.{512}|.{1024}|.{2048})?" + _HDF5: "hdf5",
    rb"\x00\x00[\x08\x09\x0b-\x0e][\x01-\x04]": "idx",
    rb"PAR1[\x00-\x1f]": "parquet",
    rb"\xd0\xcf\x11\xe0": "xls",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}|....ftyp": "picture",
    rb"P[1-6](\s+|#[^\n]*\n)++\d+(\s+|#[^\n]*\n)++\d+\s": "picture",  # Netpbm, whose pixels may pass for text
}
_TEXT_SIGNATURES: dict[bytes, Format] = {
    # JSON holds arrays if it has a matrix or is a list of numbers, and is not laid out as a table.
    JSON_LINES + rb'|\s*\[\s*\{|\s*\{\s*"(columns|schema|rows)"|\s*\[\s*\[[^"n]*+["n]': "records",
    rb'\s*\[\s*[-\d\["]|(?s:\s*\{\s*".*?\[\s*\[)': "json",
    rb'\s*\{\s*"': "records",
    rb'(//|#|```)[^\r\n]*\s+(\[\s*)?\{\s*"': "records",  # which is refused for its first line
    rb"(?i)(%[^\r\n]*|\s)*+@relation\s": "arff",
    _EARLY_LINE + rb"[ \t]*[-+.\deE,]++[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+(?![^\s#])": "libsvm",
}
# Text that is no JSON request, and has a delimiter before its last line.
_TABLE_START = (
    rb'\s*\{\s*"rows"|\s*\[\s*\{|(?!\s*[<{\[])(?=[^\x00-\x08\x0e-\x1f]*\Z)[^,;\t|]*[,;\t|][^\r\n]*[\r\n]+\S'
)
_FOREIGN = rb"(?is)\s*<(!doctype|html|\?xml)|%PDF-|%!PS|.{257}ustar"  # which could pass for text


@dataclass(frozen=True)
class Opened:
    """`file` is unpacked and at its start, and UTF-8 if it is text. A format that is a zip has `archive`."""

    format: Format
    file: IO[bytes]
    compression: Compression | None
    archive: zipfile.ZipFile | None = None
    encoding: str | None = None  # that text had, if not UTF-8

    @property
    def is_table(self) -> bool:
        return self.format in get_args(TableFormat)


@contextmanager
def open_file(path: PathLike, limits: Limits, encoding: str | None = None) -> Iterator[Opened]:
    """Unpack at most one wrapping, to a temporary file, so that every reader can seek."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(Path(path).open("rb"))
        compression: Compression | None = None
        while True:
            kind, archive = _recognise(file), None
            if kind == "zip":
                with damage_reported("zip"):
                    archive = stack.enter_context(open_zip(file, limits))
                kind = _recognise_zip(archive)
            if kind != "gzip" and kind != "bzip2" and kind != "zip":
                break
            if compression:
                raise InvalidInputError("The file is compressed twice. Unpack it once and send that.")
            target = stack.enter_context(tempfile.TemporaryFile())
            with damage_reported(kind), _decompressing(kind, file, archive) as unpacked:
                unpack(unpacked, file, target, limits)
            file, compression = target, kind
        if kind == "picture":
            raise InvalidInputError("The file is a single picture. Send a table, or a zip of pictures.")
        if kind != "table":
            yield Opened(kind, file, compression, archive)
            return
        encoding = encoding or find_encoding(file)
        if (codec := codecs.lookup(encoding).name) not in ("ascii", "utf-8"):
            write_as_utf8(file, encoding, target := stack.enter_context(tempfile.TemporaryFile()))
            file = target
        is_utf8 = codec in ("ascii", "utf-8", "utf-8-sig")
        yield Opened(_recognise_text(file), file, compression, encoding=None if is_utf8 else encoding)


def recognise(data: bytes) -> Kind | None:
    """What a file's first bytes show it to be. None for text, or anything else with no signature."""
    head = data[:4096]
    return next((kind for start, kind in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def looks_like_table(data: bytes) -> bool:
    """A glance, to word the refusal of a file where a picture was wanted. Nothing is unpacked."""
    if kind := recognise(data):
        return kind in ("parquet", "xls") or (kind == "zip" and b"xl/workbook.xml" in data)
    head = data[:4096].replace(b"\0", b"") if data.startswith(codecs.BOM_UTF16_LE) else data[:4096]
    return not re.match(_FOREIGN, head) and bool(re.match(_TABLE_START, head.removeprefix(codecs.BOM_UTF8)))


def read_arrays(opened: Opened, limits: Limits) -> Arrays:
    """Everything in a file of arrays. An array with no name is called "data"."""
    if opened.format == "npz" and opened.archive:
        return npy.load_npz(opened.archive, limits)
    size = opened.file.seek(0, io.SEEK_END)
    opened.file.seek(0)
    match opened.format:
        case "npy":
            return {"data": npy.load_npy(opened.file, size, limits)}
        case "idx":
            return {"data": _read_idx(opened.file, size, limits)}
        case "mat":
            return matlab.read(opened.file, limits)
        case "hdf5":
            from rbm_engine.files import hdf5  # h5py is slow to import

            return hdf5.read(opened.file, limits)
        case "json":
            return _read_json_arrays(opened.file, size, limits)
    raise InvalidInputError(
        f"The file holds a data set ({opened.format}) where an array is needed. Send .npy, .npz, .mat or CSV."
    )


def _recognise(file: IO[bytes]) -> Kind:
    file.seek(0)
    head = file.read(4096)
    file.seek(0)
    if not head:
        raise InvalidInputError("The file is empty. Check the path that was uploaded.")
    if kind := recognise(head):
        return kind
    if re.match(rb"\x80[\x02-\x05]|cnumpy|\(+[dl]p\d+\n", head):
        raise pickled()
    if re.match(_FOREIGN, head):
        raise InvalidInputError("The file is a web page, a document or a tar archive. Send the data itself.")
    return "table"


def _recognise_text(file: IO[bytes]) -> Format:
    file.seek(0)
    head = file.read(MEBIBYTE)  # comments can come first
    file.seek(0)
    return next((kind for start, kind in _TEXT_SIGNATURES.items() if re.match(start, head)), "table")


def _recognise_zip(archive: zipfile.ZipFile) -> Format | Compression:
    if "xl/workbook.xml" in archive.namelist():
        return "xlsx"
    names = [path[-1] for path in visible_members(archive)]
    if any(name.lower().endswith(PICTURE_SUFFIXES) for name in names):
        return "pictures"
    if names and all(name.endswith(".npy") for name in archive.namelist()):
        return "npz"
    if len(names) != 1:
        raise InvalidInputError(
            f"The zip holds {listed(names) or 'nothing'}. Send a zip of pictures, or of one data file."
        )
    return "zip"


def _decompressing(
    kind: Compression, file: IO[bytes], archive: zipfile.ZipFile | None
) -> IO[bytes] | io.BufferedIOBase:
    if archive:
        return archive.open(next(iter(visible_members(archive).values())))
    return gzip.GzipFile(fileobj=file, mode="rb") if kind == "gzip" else bz2.BZ2File(file)


_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def _read_idx(file: IO[bytes], size: int, limits: Limits) -> NDArray[Any]:
    """The format of the MNIST files: a type, the lengths, then big-endian values."""
    with damage_reported("IDX"):
        _, _, type_code, dimensions = file.read(4)
        dtype = np.dtype(_IDX_TYPES[type_code])
        shape = np.frombuffer(file.read(4 * dimensions), ">u4", dimensions).tolist()
        Budget(limits).spend(shape, dtype.itemsize)
        check_size("IDX", math.prod(shape) * dtype.itemsize, size - file.tell())
        return np.frombuffer(file.read(), dtype).reshape(shape)


_KEY_OF_NUMBERS = re.compile(rb'"([\w ./-]{0,100})"\s*:\s*\[\s*[-\d\[]')


def _read_json_arrays(file: IO[bytes], size: int, limits: Limits) -> Arrays:
    """One nested list, or objects of them."""
    limits.check("max_json_bytes", size, "The JSON's size in bytes")
    text = file.read()
    if text.lstrip().startswith(b"["):
        text = b'{"data":' + text + b"}"
    keys = {found[1].decode() for found in _KEY_OF_NUMBERS.finditer(text)}
    limits.check("max_json_values", len(keys), "The number of arrays in the file")
    return dict(_flatten(read_json(text, limits, *keys), ""))


def _flatten(document: dict[str, Any], folder: str) -> Iterator[tuple[str, NDArray[Any]]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{folder}{key}/")
        elif isinstance(value, np.ndarray):
            yield folder + key, value
        elif isinstance(value, list):
            yield folder + key, np.array(value, TEXT) if set(map(type, value)) == {str} else UNREADABLE
        elif value is not None:
            yield folder + key, np.array(value)

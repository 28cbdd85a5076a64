"""Keyed fields from a zip of pictures with a labels.csv, whose columns are `file` and `text`."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from rbm_engine.datasets.options import DatasetFiles, Reading
from rbm_engine.datasets.picture_zips import split_folders
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.archives import read_member, visible_members
from rbm_engine.files.failures import blaming, damage_reported, listed, quoted
from rbm_engine.files.formats import PICTURE_SUFFIXES, PathLike, open_file, recognise
from rbm_engine.files.limits import Limits
from rbm_engine.files.text import find_encoding

if TYPE_CHECKING:
    from rbm_engine.reader_training.fields import Fields, KeyedField

LABELS = "labels.csv"
_KEYED = re.compile(r"[0-9.,'\-=:/() ]{0,120}")


def read_fields(
    files: DatasetFiles | PathLike, limits: Limits | None = None
) -> "tuple[Fields, Reading] | None":
    """The keyed fields in a zip, and how they were read; None for any other kind of file."""
    files, limits = files if isinstance(files, DatasetFiles) else DatasetFiles(files), limits or Limits()
    notes: list[str] = []
    if not (fields := _read_zip(files.file, limits, notes)):
        return None
    if files.labels or files.test_labels:
        raise InvalidInputError(f"Keyed fields are labelled by their {LABELS}. Leave out the labels file.")
    if "train" not in fields:
        fields["train"] = fields.pop(next(iter(fields)))
    if files.test:
        if not (test := _read_zip(files.test, limits, notes)):
            raise InvalidInputError(f"The test file must be a zip of pictures with a {LABELS} too.")
        fields["test"] = [field for split in test.values() for field in split]
    splits = dict.fromkeys(fields, "keyed fields")
    return fields, Reading(format="pictures", label_column=LABELS, splits=splits, notes=notes)


def _read_zip(path: PathLike, limits: Limits, notes: list[str]) -> "dict[str, list[KeyedField]]":
    with Path(path).open("rb") as file:
        if recognise(file.read(4096)) != "zip":
            return {}
    with open_file(path, limits) as opened:
        if opened.format != "pictures" or not (archive := opened.archive):
            return {}
        members = visible_members(archive)
        texts = {
            name: text
            for place, member in members.items()
            if place[-1].lower() == LABELS
            for name, text in _keyed_texts(read_member(archive, member, limits), place[:-1]).items()
        }
        if not texts:
            return {}
        if missing := ["/".join(name) for name in texts if name not in members]:
            raise InvalidInputError(f"{LABELS} names files that the zip lacks: {listed(missing)}. Add them.")
        pictures = [name for name in members if name[-1].lower().endswith(PICTURE_SUFFIXES)]
        if others := ["/".join(name) for name in pictures if name not in texts]:
            notes.append(f"These pictures are not in {LABELS}, and were left out: {listed(others)}.")
        return _by_split(archive, {members[name]: (name, text) for name, text in texts.items()}, limits)


def _by_split(
    archive: zipfile.ZipFile, keyed: dict[zipfile.ZipInfo, tuple[tuple[str, ...], str]], limits: Limits
) -> "dict[str, list[KeyedField]]":
    from rbm_engine.reader_training.fields import KeyedField
    from rbm_engine.reading.decoding import open_picture  # SciPy is slow to import

    splits = split_folders({folder for name, _ in keyed.values() for folder in name[:-1]})
    fields = defaultdict(list)
    for member, (name, text) in keyed.items():
        with blaming(quoted(member.filename)):
            open_picture(file := read_member(archive, member, limits), limits)
        split = next((splits[folder] for folder in name[:-1] if folder in splits), "train")
        fields[split].append(KeyedField(file, text))
    return dict(fields)


def _keyed_texts(data: bytes, folder: tuple[str, ...]) -> dict[tuple[str, ...], str]:
    """Each file's path and its digits. Nothing, if the table has not those two columns."""
    table = data.decode(find_encoding(io.BytesIO(data)), "replace").removeprefix("\ufeff")
    delimiter = max(",;\t", key=table.partition("\n")[0].count)
    with damage_reported(LABELS):
        header, *rows = csv.reader(io.StringIO(table + "\n", newline=None), delimiter=delimiter)
    header = [name.strip().lower() for name in header]
    if not {"file", "text"} <= set(header):
        return {}
    texts = {}
    for line, row in enumerate(rows, 2):
        if not any(row):
            continue
        if len(row) != len(header):
            raise InvalidInputError(
                f"Line {line} of {LABELS} has {len(row)} cells, and its header {len(header)}. "
                "Put a text that has a comma in double quotes."
            )
        file, text = (row[header.index(column)].strip() for column in ("file", "text"))
        name = (*folder, *(part for part in re.split(r"[/\\]", file) if part not in ("", ".")))
        if not _KEYED.fullmatch(text):
            raise InvalidInputError(f"The text on line {line} of {LABELS} is {quoted(text)}. Key a number.")
        if name in texts:
            raise InvalidInputError(f"Line {line} of {LABELS} names {quoted(file)} again. List it once.")
        texts[name] = re.sub(r"\D", "", text)
    return texts

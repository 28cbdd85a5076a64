"""Cases from a zip of pictures, with a folder for each class."""

import math
import re
import zipfile
from typing import TypeAlias

import numpy as np

from rbm_engine.datasets.labels import with_labels
from rbm_engine.datasets.options import Cases, Context
from rbm_engine.errors import InvalidInputError
from rbm_engine.files.archives import read_member, visible_members
from rbm_engine.files.failures import blaming, listed, quoted
from rbm_engine.files.formats import PICTURE_SUFFIXES
from rbm_engine.files.named_arrays import TEXT

_Members: TypeAlias = dict[tuple[str, ...], zipfile.ZipInfo]

_DEFAULT_SHAPE = (16, 16)
_SPLIT_FOLDERS = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")


def from_pictures(archive: zipfile.ZipFile, context: Context) -> dict[str, Cases]:
    members = visible_members(archive)
    pictures = {
        path: member for path, member in members.items() if path[-1].lower().endswith(PICTURE_SUFFIXES)
    }
    if others := ["/".join(path) for path in members if path not in pictures]:
        context.note(f"These files are not pictures, and were left out: {listed(others)}.")
    training_shape = context.training.image_shape if context.training else None
    shape = training_shape or context.options.height_and_width or _DEFAULT_SHAPE
    context.limits.check("max_array_values", len(pictures) * math.prod(shape), "The number of pixels to keep")
    context.note(f"Each picture was cropped to its ink and scaled to {shape[0]} × {shape[1]}.")
    splits = _by_split(_without_outer_folders(pictures))
    return {split: _read_split(archive, members, shape, context) for split, members in splits.items()}


def _without_outer_folders(members: _Members) -> _Members:
    """A folder around everything names no class, unless it is the last one and a digit."""
    paths = list(members)
    depth = 0
    while all(len(path) > depth + 1 and path[depth] == paths[0][depth] for path in paths):
        depth += 1
    if depth and all(len(path) == depth + 1 for path in paths) and paths[0][depth - 1].isdecimal():
        depth -= 1
    return {path[depth:]: member for path, member in members.items()}


def _by_split(members: _Members) -> dict[str, _Members]:
    folders = split_folders({path[0] for path in members if len(path) > 1})
    if not folders:
        return {"train": members}
    if any(path[0] not in folders for path in members):
        raise InvalidInputError(
            "Some pictures are in train, validation or test folders and others are not. Move the others in."
        )
    if len(set(folders.values())) < len(folders):
        raise InvalidInputError(f"Two of the folders {listed(sorted(folders))} name one split. Merge them.")
    splits = {
        split: {path[1:]: member for path, member in members.items() if folders[path[0]] == split}
        for split in _SPLIT_FOLDERS
    }
    return {split: found for split, found in splits.items() if found}


def split_folders(folders: set[str]) -> dict[str, str]:
    """Each folder's split. A word in a longer name counts only beside another split: test_tube is a class."""
    found = {}
    for folder in folders:
        words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder)}
        for split, names in _SPLIT_FOLDERS.items():
            if words.intersection(names):
                found[folder] = split
    if len(found) == len(folders) and len(set(found.values())) > 1:
        return found
    return {folder: split for folder, split in found.items() if folder.lower() in _SPLIT_FOLDERS[split]}


def _check_class_level(paths: list[tuple[str, ...]]) -> None:
    """Numbered folders that recur inside named ones are likelier to be the classes than those are."""
    nested = {path[:2] for path in paths if len(path) > 2 and path[1].isdecimal() and not path[0].isdecimal()}
    if len({inner for _, inner in nested}) < len(nested):
        raise InvalidInputError(
            f"Either the folders {listed(sorted({outer for outer, _ in nested}))} or the numbered ones "
            "inside them could be the classes. Name the outer ones train, validation and test, "
            "or keep one level of folders."
        )


def _read_split(
    archive: zipfile.ZipFile, members: _Members, shape: tuple[int, int], context: Context
) -> Cases:
    from rbm_engine.reading import read_picture

    paths = sorted(members)
    _check_class_level(paths)
    inputs = np.empty((len(paths), math.prod(shape)), np.float32)
    for row, path in zip(inputs, paths, strict=True):
        member = members[path]
        with blaming(quoted(member.filename)):
            row[:] = read_picture(read_member(archive, member, context.limits), shape, context.limits).ravel()
    folders = [
        path[0] if len(path) > 1 and path[0].lower() not in _UNLABELLED_FOLDERS else "" for path in paths
    ]
    cases = Cases(inputs, "pictures", image_shape=shape, pixel_range=(0, 1))
    return with_labels(cases, np.array(folders, TEXT), "folder names") if any(folders) else cases

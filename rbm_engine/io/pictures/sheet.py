"""Find a sheet of paper on a desk, or a board on a wall, and leave out what surrounds it."""

import numpy as np
from scipy import ndimage

from rbm_engine.arrays import Booleans, Floats
from rbm_engine.io.pictures.geometry import border, bounds, luminance, stroke_width

GRID_SIDE = 128
SMALLEST_PICTURE = 64
MIN_CONTRAST = 0.1
RIM = 3


def crop_to_sheet(channels: Floats) -> Floats:
    """The sheet's box, with the sheet's colours carried out to its corners; or the picture as it is."""
    if min(channels.shape[1:]) < SMALLEST_PICTURE:
        return channels
    stride = 1 + max(channels.shape[1:]) // GRID_SIDE
    coarse = channels[:, ::stride, ::stride]
    sheet = _find_sheet(luminance(coarse))
    if sheet is None:
        return channels
    _, nearest = ndimage.distance_transform_edt(~sheet, return_indices=True)
    rows, columns = (np.arange(side) // stride for side in channels.shape[1:])
    inside = sheet[rows][:, columns]
    extended = coarse[:, nearest[0], nearest[1]][:, rows][:, :, columns]
    return np.where(inside, channels, extended)[:, *bounds(inside)]


def _find_sheet(grey: Floats) -> Booleans | None:
    """A broad, sharp-edged patch in the middle, whose shade differs from that of the picture's border."""
    height, width = grey.shape
    middle = np.s_[height // 3 : height - height // 3, width // 3 : width - width // 3]
    paper, desk = np.median(grey[middle]), np.median(border(grey))
    if abs(paper - desk) < MIN_CONTRAST:
        return None
    likeness = (grey - desk) / (paper - desk)
    labels, _ = ndimage.label(likeness > 0.5)
    bare = labels == np.bincount(labels[middle].ravel())[1:].argmax() + 1
    sheet = ndimage.binary_fill_holes(bare)
    if sheet[middle].mean() < 0.8 or not _is_sheet_shaped(sheet, bare):
        return None
    inner = ndimage.binary_erosion(sheet, iterations=RIM)
    outer = ndimage.binary_dilation(sheet, iterations=RIM)
    step = likeness[sheet & ~inner].mean() - likeness[outer & ~sheet].mean()
    return inner if step > 0.5 and inner.any() else None


def _is_sheet_shaped(sheet: Booleans, bare: Booleans) -> bool:
    """Unlike a bold digit it is a mostly bare rectangle. Unlike a patch of light it is mostly in view."""
    compactness = stroke_width(sheet) / np.sqrt(sheet.sum())  # 0.5 for a square
    in_view = border(sheet.astype(np.float32)).mean() < 0.3
    is_bare = bare.sum() > 0.75 * sheet.sum()
    return bool(compactness > 0.38 and is_bare and in_view and _rectangularity(sheet) > 0.87)


def _rectangularity(mask: Booleans) -> float:
    """The share that a mask fills of the smallest rectangle round it, at any angle. An oval's is π/4."""
    turns = np.exp(1j * np.radians(np.arange(0, 90, 2)))
    rows, columns = np.nonzero(mask & ~ndimage.binary_erosion(mask))
    turned = np.outer(columns + 1j * rows, turns)
    areas = (np.ptp(turned.real, axis=0) + 1) * (np.ptp(turned.imag, axis=0) + 1)
    return float(mask.sum() / areas.min())

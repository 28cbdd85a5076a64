"""Background subtraction: find the sheet, and tell ink from paper in any colours and any light."""

import numpy as np
from PIL import Image
from scipy import ndimage

from rbm_engine.core.arrays import Booleans, Floats
from rbm_engine.reading.decoding import View
from rbm_engine.reading.geometry import (
    border,
    bounds,
    edge_strength,
    luminance,
    quantile,
    rescale,
    stroke_width,
)

SURVEY_PIXELS = 3000
NOISE_SIDE = 192
NARROW_WINDOWS = (1 / 16, 1 / 8)
WIDEST_WINDOW = 1 / 2
DIMMEST_PAPER = 0.15
BRIGHTEST_HALO = 0.2
TINY_SIDE = 32
CLEAR_INK = 0.15
NOISE_DEVIATIONS = 2.0
GRID_SIDE = 128
SMALLEST_PICTURE = 64
MIN_CONTRAST = 0.1
RIM = 3


def darkness_of(channels: Floats) -> Floats:
    """The share of the paper's light that each pixel takes away, less what grain and noise explain."""
    # A yellow pen on white, or a red one on grey, is dark in one channel only.
    greys = [luminance(channels), channels.min(axis=0)][: len(channels)]
    if _ink_is_light(max(map(_survey, greys), key=lambda grey: _central_edges(grey).sum())):
        greys = [1 - greys[0], 1 - channels.max(axis=0)]
    grey = (greys[0] + greys[-1]) / 2
    grey = ndimage.gaussian_filter(grey, min(min(grey.shape) / 100, 0.6))
    survey = _survey(grey)
    window = _window(survey)
    darkness = _share_lost(grey, _bare_paper_without_halos(grey, window, quantile(survey, 0.7)))
    floor = _noise_floor(darkness)
    # Shade that runs off the picture looks like a stroke along its border. Only ink shows up enclosed too.
    enclosed = _share_lost(grey, _bare_paper_carried_outwards(grey, window)).max() - floor
    return (darkness - floor).clip(0, 2 * max(enclosed, 0))


def _survey(grey: Floats) -> Floats:
    """A copy small enough to try things on."""
    factor = (SURVEY_PIXELS / grey.size) ** 0.5
    return rescale(grey, factor, Image.Resampling.BOX) if factor < 1 else grey


def _ink_is_light(grey: Floats) -> bool:
    """Around a stroke's edge there is more paper than ink. Around a shadow's edge the two sides cancel."""
    inset = min(grey.shape) // 7  # the border itself may be a cell's line
    beyond = float(
        np.median(
            np.concatenate([border(grey[i:, i:][: -i or None, : -i or None]) for i in (0, inset // 2, inset)])
        )
    )
    surroundings = ndimage.uniform_filter(grey, _odd(max(grey.shape) / 2), mode="constant", cval=beyond)
    nearby = ndimage.uniform_filter(grey, 3, mode="nearest")
    votes = _central_edges(nearby) * (nearby - surroundings)
    # The brighter the border, the larger the majority that light ink needs.
    majority = min(3 * (beyond - 0.25), 0.7)
    return bool(votes.sum() > majority * np.abs(votes).sum())


def _central_edges(grey: Floats) -> Floats:
    """Weights that pick out the digit's outline: strong edges, away from the picture's border."""
    down, across = (np.hanning(side + 2)[1:-1] for side in grey.shape)
    return edge_strength(grey) ** 3 * np.outer(down, across)


def _window(grey: Floats) -> float:
    """A share of the picture's side that is wider than the strokes, yet narrow enough to follow shadows."""
    weights, edges = _central_edges(grey), edge_strength(grey)

    def explained(window: float) -> float:
        return float(np.sum(weights * np.minimum(edge_strength(_bare_paper(grey, window) - grey), edges)))

    enough = 0.85 * explained(WIDEST_WINDOW)
    # Thrice the narrowest leaves room for junctions, and for strokes mirrored at the border.
    return next((3 * window for window in NARROW_WINDOWS if explained(window) >= enough), WIDEST_WINDOW)


def _bare_paper(grey: Floats, window: float) -> Floats:
    """A closing wipes out whatever is dark and narrower than the window."""
    side = _odd(window * max(grey.shape))
    return ndimage.minimum_filter(ndimage.maximum_filter(grey, side), side)


def _bare_paper_without_halos(grey: Floats, window: float, usual: float) -> Floats:
    """Cameras sharpen strokes with a bright rim, beside which plain paper would pass for faint ink."""
    paper = _bare_paper(grey, window)
    dulled = _bare_paper(ndimage.grey_opening(grey, size=(3, 3)), window)
    # The opening also wipes out narrow strips of true paper, so its effect is bounded.
    lowest = np.maximum(paper - BRIGHTEST_HALO * (paper - grey).max(), usual)
    return paper.clip(max=np.maximum(dulled, lowest))


def _bare_paper_carried_outwards(grey: Floats, window: float) -> Floats:
    """As `_bare_paper`, supposing that whatever touches the border goes on beyond it."""
    margin = _odd(window * max(grey.shape))
    half = margin // 2
    # One axis at a time, so that only the passes down the columns see both margins.
    across = ndimage.maximum_filter1d(np.pad(grey, ((0, 0), (half, half)), mode="edge"), margin, axis=1)
    both = ndimage.maximum_filter1d(np.pad(across, ((half, half), (0, 0)), mode="edge"), margin, axis=0)
    down = ndimage.minimum_filter1d(both, margin, axis=0)[half:-half]
    return ndimage.minimum_filter1d(down, margin, axis=1)[:, half:-half]


def _share_lost(grey: Floats, paper: Floats) -> Floats:
    lost: Floats = (paper - grey) / np.maximum(paper, DIMMEST_PAPER)
    return lost


def _noise_floor(darkness: Floats) -> float:
    """How dark bare paper gets. Each pair of quantiles is one standard deviation apart for a Gaussian."""
    stride = 1 + max(darkness.shape) // NOISE_SIDE
    sample = darkness[::stride, ::stride]
    rim = min(sample.shape) // 6  # where a cell's lines may be darker than its digit
    bare = ndimage.maximum_filter(sample, 5) < sample[rim : -rim or None, rim : -rim or None].max() / 2
    if bare.mean() > 0.4:
        middle, high = quantile(sample[bare], 0.5), quantile(sample[bare], 0.84)
        return float(middle + NOISE_DEVIATIONS * (high - middle))
    lowest, low = np.quantile(sample, [0.03, 0.18])  # in a tight crop, only the lightest pixels are paper
    floor = float(low + (NOISE_DEVIATIONS + 1) * (low - lowest))
    # In a tiny one even those are tinged by blurred ink, which must not be discounted as grain.
    is_tiny_and_inked = min(darkness.shape) < TINY_SIDE and sample.max() > CLEAR_INK
    return min(floor, float(sample.max()) / 5) if is_tiny_and_inked else floor


def _odd(size: float) -> int:
    return max(3, int(size) | 1)


def crop_to_sheet(view: View) -> View:
    """The sheet's box, with the sheet's colours carried out to its corners; or the picture as it is."""
    channels = view.pixels
    if min(channels.shape[1:]) < SMALLEST_PICTURE:
        return view
    stride = 1 + max(channels.shape[1:]) // GRID_SIDE
    coarse = channels[:, ::stride, ::stride]
    sheet = _find_sheet(luminance(coarse))
    if sheet is None:
        return view
    _, nearest = ndimage.distance_transform_edt(~sheet, return_indices=True)
    rows, columns = (np.arange(side) // stride for side in channels.shape[1:])
    inside = sheet[rows][:, columns]
    extended = coarse[:, nearest[0], nearest[1]][:, rows][:, :, columns]
    crop = bounds(inside)
    return View(np.where(inside, channels, extended)[:, *crop], view.box.part(*crop, inside.shape))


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

"""Deciding whether values are pixels, and bringing those to 0..1 with ink high."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats
from rbm_engine.data.pixel_ranges import PixelRange, extent, rescale, within
from rbm_engine.datasets.options import Cases, Context
from rbm_engine.errors import InvalidInputError

LARGEST_WHOLE_SINGLE = 2**24  # past this, a float32 takes neighbouring dates for one
_SAMPLE_CASES = 2_000


def choose_range(
    splits: list[NDArray[Any]], image_shape: tuple[int, int] | None, context: Context
) -> PixelRange | None:
    """The range of one file's splits, or None if they are measurements."""
    options = context.options
    if options.real_valued and options.pixel_range:
        raise InvalidInputError("real_valued data is not scaled, so it has no pixel_range. Leave one out.")
    if options.real_valued or options.pixel_range or not (image_shape or options.real_valued is False):
        return options.pixel_range
    lows, highs = zip(*map(extent, splits), strict=True)
    low, high = min(lows), max(highs)
    sample = splits[0][:: max(len(splits[0]) // _SAMPLE_CASES, 1)].astype(np.float64)
    sample = np.nan_to_num(sample, nan=low, posinf=low, neginf=low)
    whole = bool((sample == np.round(sample)).all())
    found = _usual_range(low, high, whole)
    if found:
        return _with_polarity(found, sample, image_shape, context)
    has_paper = within(low, high, -1, 1) and np.isin(sample, (low, high)).mean() > 0.2
    if options.real_valued is False or (whole and low >= 0) or has_paper:
        raise InvalidInputError(
            f"The values run from {low:g} to {high:g}, which is not a usual range for pixels. "
            f"Set pixel_range to the values of paper and ink, such as {min(low, 0):g},{high:g}, "
            "or real_valued to true."
        )
    return None


def check_same_scale(splits: dict[str, Cases], pixel_range: PixelRange) -> None:
    """A split that is already in 0..1 fits inside a wider range, but scaling it again would wipe it out."""
    if len(splits) < 2 or within(min(pixel_range), max(pixel_range), 0, 1):
        return
    extents = {name: extent(cases.inputs) for name, cases in splits.items() if not cases.pixel_range}
    scaled = [name for name, (low, high) in extents.items() if low < high and within(low, high, 0, 1)]
    if 0 < len(scaled) < len(extents):
        raise InvalidInputError(
            f"The {scaled[0]} split lies within 0 to 1, but the data set's pixel_range is "
            f"{pixel_range[0]:g} to {pixel_range[1]:g}. Save every split on the same scale."
        )


def scale(inputs: NDArray[Any], pixel_range: PixelRange | None) -> Floats:
    """May overwrite `inputs`. Large values stay doubles, as do those in 0..1: the course needs them exact."""
    is_exact = inputs.dtype.kind == "f" and inputs.itemsize == 8 and pixel_range == (0, 1)
    is_large = not pixel_range and max(map(abs, extent(inputs))) > LARGEST_WHOLE_SINGLE
    floats: Floats = np.require(inputs, np.float64 if is_exact or is_large else np.float32, ["C", "W"])
    return rescale(floats, pixel_range, out=floats) if pixel_range else floats


def _usual_range(low: float, high: float, whole: bool) -> PixelRange | None:
    """Pictures need only come near full ink."""
    if within(low, high, 0, 1):
        return 0, 1
    for paper, ink in ((-1, 1), (0, 16), (0, 255), (0, 65535)):
        if (low, high) == (paper, ink):
            return paper, ink
        if paper < 0:  # either end may be the paper
            near = max(-low, high) >= 0.95 and high - low >= 1.4
        else:
            near = high >= (0.7 if ink == 16 else 0.5) * ink and (whole or (low == 0 and ink == 255))
        if near and within(low, high, paper, ink):
            return paper, ink
    return None


def _with_polarity(
    found: PixelRange, sample: Floats, image_shape: tuple[int, int] | None, context: Context
) -> PixelRange:
    """The margins of a picture are paper. If they are high and the middle is lower, the ink is dark."""
    if not image_shape or min(image_shape) < 4:
        return found
    low, high = found
    mean = ((sample.mean(axis=0) - low) / (high - low)).reshape(image_shape)
    middle = mean[1:-1, 1:-1]
    margin = (mean.sum() - middle.sum()) / (mean.size - middle.size)
    if margin < 0.7 or margin - middle.mean() < 0.08:
        return found
    context.note(
        f"The pictures have dark ink on light paper, so they were inverted. "
        f"Set pixel_range to {low:g},{high:g} to keep them as they are."
    )
    return high, low

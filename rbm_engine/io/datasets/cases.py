"""A split as it was found in a file, before its values are scaled and its labels numbered."""

import math
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from rbm_engine.io.datasets.options import Orientation, PixelOrder, ReadOptions
from rbm_engine.io.limits import Limits

# The numbers of pixels in USPS and MNIST digits: they tell pixels from cases when nothing else does.
DIGIT_SIZES = (256, 784)

_SMALLEST_PICTURE = 64


@dataclass(frozen=True)
class Cases:
    """`inputs` is cases × width. `labels` has a number or a text for each case."""

    inputs: NDArray[Any]
    source: str
    labels: NDArray[Any] | None = None
    label_source: str | None = None
    image_shape: tuple[int, int] | None = None
    orientation: Orientation = "rows"
    pixel_order: PixelOrder = "row_major"
    # For a later file to be read alike: which of how many columns held labels, and the inputs' names.
    label_columns: tuple[int, ...] = ()
    column_count: int = 0
    names: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return int(self.inputs.shape[1])


@dataclass
class Context:
    """What every step of reading one data set shares. `training` is set once that split has been read."""

    options: ReadOptions
    limits: Limits
    training: Cases | None = None
    first_index: int | None = None
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def known_width(self) -> int | None:
        if self.training:
            return self.training.width
        shape = self.options.height_and_width
        return math.prod(shape) if shape else None

    def fits_inputs(self, width: int) -> bool:
        """Whether this many values look like one whole case, with no label among them."""
        known = self.known_width()
        return width == known if known else square_shape(width) is not None


def square_shape(width: int) -> tuple[int, int] | None:
    side = math.isqrt(max(width, 0))
    return (side, side) if side * side == width >= _SMALLEST_PICTURE else None

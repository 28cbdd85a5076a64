"""Tell ink from paper, whatever their colours and however the light falls."""

import numpy as np
from PIL import Image
from scipy import ndimage

from rbm_engine.arrays import Floats
from service.readers.pictures.geometry import border, edge_strength, rescale

LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
SURVEY_SIDE = 192
WINDOWS = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
DIMMEST_PAPER = 0.15
NOISE_DEVIATIONS = 3.0


def darkness_of(channels: Floats) -> Floats:
    """The share of the paper's light that each pixel takes away, less what grain and noise explain."""
    grey = luminance(channels)
    if _ink_is_light(_survey(grey)):
        channels, grey = 1 - channels, 1 - grey
    grey = (grey + channels.min(axis=0)) / 2  # a yellow pen is dark in one channel only
    grey = ndimage.gaussian_filter(grey, min(max(grey.shape) / 300, 1.0))
    paper = _bare_paper(grey, _window(_survey(grey)))
    darkness: Floats = (paper - grey) / np.maximum(paper, DIMMEST_PAPER)
    return (darkness - _noise_floor(darkness)).clip(min=0)


def luminance(channels: Floats) -> Floats:
    """Channels × height × width → height × width."""
    grey: Floats = channels[0] if len(channels) == 1 else np.einsum("c,chw->hw", LUMA, channels)
    return grey


def _survey(grey: Floats) -> Floats:
    """A copy small enough to try things on."""
    return rescale(grey, min(1.0, SURVEY_SIDE / max(grey.shape)), Image.Resampling.BOX)


def _ink_is_light(grey: Floats) -> bool:
    """Around a stroke's edge there is more paper than ink. Around a shadow's edge the two sides cancel."""
    beyond = float(np.median(border(grey)))
    surroundings = ndimage.uniform_filter(grey, _odd(max(grey.shape) / 2), mode="constant", cval=beyond)
    nearby = ndimage.uniform_filter(grey, 3, mode="nearest")
    edges = ndimage.gaussian_gradient_magnitude(grey, 0.7, mode="nearest")
    return bool(np.sum(edges**2 * (nearby - surroundings)) > 0)


def _window(grey: Floats) -> float:
    """A share of the picture's side that is wider than the strokes, yet narrow enough to follow shadows."""
    weights = edge_strength(grey) ** 3
    depths = [ndimage.maximum_filter(_bare_paper(grey, window) - grey, 3) for window in WINDOWS]
    explained = np.array([np.sum(weights * depth) for depth in depths])  # the ink found at strong edges
    narrowest = WINDOWS[int(np.argmax(explained >= 0.85 * explained[-1]))]
    return min(2 * narrowest, WINDOWS[-1])


def _bare_paper(grey: Floats, window: float) -> Floats:
    """A closing wipes out whatever is dark and narrower than the window."""
    side = _odd(window * max(grey.shape))
    return ndimage.grey_closing(grey, size=(side, side))


def _noise_floor(darkness: Floats) -> float:
    """Judged from the lightest pixels, which are paper even when a bold digit fills the picture."""
    stride = 1 + max(darkness.shape) // SURVEY_SIDE
    low, high = np.quantile(darkness[::stride, ::stride], [0.05, 0.25])  # a Gaussian's are 0.97σ apart
    return float(high + NOISE_DEVIATIONS * (high - low))


def _odd(size: float) -> int:
    return max(3, int(size) | 1)

"""The one check that pixels lie in a range, so that whatever trains a model can also be sent to it."""

_OVERSHOOT = 1e-3  # the share of the range by which resampled or rounded pixels may pass its ends


def within(low: float, high: float, paper: float, ink: float) -> bool:
    """Whether values from `low` to `high` fit the range. The caller clips those that overshoot."""
    slack = _OVERSHOOT * abs(ink - paper)
    return min(paper, ink) - slack <= low and high <= max(paper, ink) + slack

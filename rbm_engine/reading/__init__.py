"""Any picture of writing → the small grey image that a model takes, or the number that is written."""

from rbm_engine.reading.normalising import find_character, read_picture
from rbm_engine.reading.reading import Reading, read_number

__all__ = ["Reading", "find_character", "read_number", "read_picture"]

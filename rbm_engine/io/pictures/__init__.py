"""Any picture of one digit → the small grey image that a model takes."""

from rbm_engine.io.pictures.normalising import normalise, read_picture

__all__ = ["normalise", "read_picture"]

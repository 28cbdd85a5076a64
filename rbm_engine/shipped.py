"""Where the shipped files are: inside this package in a wheel, and beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
SHIPPED_MODEL = (_PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent) / "models" / "default.npz"
SHIPPED_READER = SHIPPED_MODEL.with_name("reader.npy")

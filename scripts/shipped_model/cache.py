"""Where finished steps are kept, so that none is used again once anything that made it has changed."""

import hashlib
from pathlib import Path

PROJECT = Path(__file__).parents[2]
SOURCES = ("scripts/shipped_model", "service/store/built_in", "rbm_engine")
"""The folders that hold the templates, the drawing, the normaliser and the training."""


def fingerprint(*inputs: bytes, project: Path = PROJECT) -> str:
    """A short name for these inputs and the code that works on them."""
    paths = sorted(path for folder in SOURCES for path in (project / folder).rglob("*"))
    code = (path.read_bytes() for path in paths if path.suffix in (".py", ".toml"))
    digests = (hashlib.sha256(part).digest() for part in (*inputs, *code))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]

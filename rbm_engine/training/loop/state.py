"""Everything that training has to remember, and its checkpoint.

No generator is stored: each epoch draws from its own stream of the seed, so the history is the position.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from rbm_engine import model_file
from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import Dataset
from rbm_engine.errors import CheckpointError
from rbm_engine.files.npy import pack_arrays, unpack_arrays
from rbm_engine.model import Model
from rbm_engine.training.recipe.options import TrainingOptions

Record: TypeAlias = dict[str, Any]
Keep: TypeAlias = Callable[[str, Floats], Floats]
"""From a name and a first value, an array to update in place, which checkpoints hold."""

CASES_IN_CHECKSUM = 256
CHECKPOINT_FORMAT = 2
"""Raise this when the same options come to train differently, so that no job is half of each."""


def recipe_of(
    options: TrainingOptions,
    dataset: Dataset,
    start_from: Model | None,
    counterexamples: Floats | None = None,
) -> str:
    """What identifies a job. Its checksum covers the model continued, every label, and some of the inputs."""
    checksum = zlib.crc32(model_file.dumps(start_from)) if start_from else 0
    if counterexamples is not None:
        checksum = zlib.crc32(counterexamples.tobytes(), checksum)
    for split in filter(None, (dataset.train, dataset.validation)):
        for values in (split.labels, split.inputs[:: math.ceil(len(split) / CASES_IN_CHECKSUM)]):
            checksum = zlib.crc32(values.astype(np.float64).tobytes(), checksum)
    data = f"{dataset.train.inputs.shape} {dataset.classes} {checksum}"
    return f"{CHECKPOINT_FORMAT} {options.model_dump_json()} {data}"


@dataclass(frozen=True)
class Parameters:
    """Several arrays that are views of one vector, so that one call can update, copy or check them all."""

    vector: Floats
    arrays: list[Floats]

    @classmethod
    def over(cls, vector: Floats, like: Sequence[Floats]) -> "Parameters":
        ends = np.cumsum([math.prod(array.shape) for array in like])
        parts = np.split(vector, ends[:-1])
        return cls(vector, [part.reshape(array.shape) for part, array in zip(parts, like, strict=True)])


@dataclass
class TrainingState:
    recipe: str
    """Identifies the options and data, so that a checkpoint cannot resume some other job."""
    vectors: dict[str, Floats] = field(default_factory=dict)
    history: list[Record] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each stage that diverged did so."""

    def keep(self, name: str, initial: Sequence[Floats]) -> Parameters:
        """Arrays to update in place: those of the checkpoint if it had them, or else a copy of `initial`."""
        if name not in self.vectors:
            self.vectors[name] = np.concatenate([array.ravel() for array in initial])
        return Parameters.over(self.vectors[name], initial)

    def keep_zeros(self, name: str, like: Parameters) -> Parameters:
        return Parameters.over(self.vectors.setdefault(name, np.zeros_like(like.vector)), like.arrays)

    def scratch(self, stage: str, dtype: str) -> Keep:
        """For arrays that last until the stage's are forgotten."""
        return lambda name, initial: self.keep(f"{stage}/{name}", [initial.astype(dtype)]).arrays[0]

    def forget(self, prefix: str) -> None:
        self.vectors = {name: vector for name, vector in self.vectors.items() if not name.startswith(prefix)}

    def to_bytes(self) -> bytes:
        meta = json.dumps({"recipe": self.recipe, "history": self.history, "failures": self.failures})
        return pack_arrays({"meta": np.frombuffer(meta.encode(), np.uint8), **self.vectors})

    @classmethod
    def from_bytes(cls, checkpoint: bytes, recipe: str) -> "TrainingState":
        try:
            vectors = unpack_arrays(checkpoint)
            meta = json.loads(vectors.pop("meta").tobytes())
            state = cls(vectors=vectors, **meta)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise CheckpointError("The checkpoint is damaged; train again without it.") from error
        if state.recipe != recipe:
            raise CheckpointError(
                "The checkpoint was made with other options or data, from another model, or by another "
                "release. Train again without it."
            )
        return state

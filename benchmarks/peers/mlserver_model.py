"""The network as an MLServer model."""

from typing import Any

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse

from benchmarks.peers.network import probabilities_of


class Digits(MLModel):  # type: ignore[misc]
    async def predict(self, payload: Any) -> Any:
        probabilities = probabilities_of(NumpyCodec.decode_input(payload.inputs[0]))
        arrays: dict[str, np.ndarray] = {
            "labels": probabilities.argmax(axis=1),
            "probabilities": probabilities,
        }
        outputs = [NumpyCodec.encode_output(name, array) for name, array in arrays.items()]
        return InferenceResponse(model_name=self.name, outputs=outputs)

"""The network as a Mosec service, with orjson in place of its slower default."""

import os
from typing import Any

import numpy as np
import orjson
from mosec import Server, Worker

from benchmarks.peers.network import probabilities_of
from rbm_engine.core.arrays import Floats

BATCH = int(os.environ["BATCH"])


class Digits(Worker):  # type: ignore[misc]
    def deserialize(self, data: bytes) -> Floats:
        return np.array(orjson.loads(data)["images"], np.float32)

    def forward(self, data: Any) -> Any:
        if BATCH == 1:
            return probabilities_of(data)
        return np.split(
            probabilities_of(np.concatenate(data)), np.cumsum([len(images) for images in data[:-1]])
        )

    def serialize(self, probabilities: Floats) -> bytes:
        reply = {"labels": probabilities.argmax(axis=1), "probabilities": probabilities}
        return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


if __name__ == "__main__":
    server = Server()
    server.append_worker(Digits, max_batch_size=BATCH, max_wait_time=1)
    server.run()

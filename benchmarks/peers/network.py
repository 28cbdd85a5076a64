"""The shipped classifier, as the peers serve it: the engine's own layers, and nothing more."""

import json
import os

import numpy as np

from rbm_engine.arrays import Floats
from rbm_engine.classifiers import Layer, Network
from rbm_engine.units import units_of


def load_network() -> Network:
    with np.load(os.environ["MODEL_FILE"]) as arrays:
        unit_types = json.loads(arrays["meta"].item())["network"]["layers"]
        return Network(
            tuple(
                Layer(
                    np.asfortranarray(arrays[f"classifier{index}_weights"]),
                    arrays[f"classifier{index}_bias"],
                    units_of(unit_type, len(arrays[f"classifier{index}_bias"])),
                )
                for index, unit_type in enumerate(unit_types)
            )
        )


NETWORK = load_network()


def probabilities_of(images: Floats) -> Floats:
    return np.exp(NETWORK.log_probabilities(images))

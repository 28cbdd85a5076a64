"""The shipped classifier, as the peers serve it: the engine's own layers, and nothing more."""

import os
import pickle
from pathlib import Path

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.model.classifiers import Network

NETWORK: Network = pickle.loads(Path(os.environ["NETWORK_FILE"]).read_bytes())


def probabilities_of(images: Floats) -> Floats:
    return np.exp(NETWORK.log_probabilities(images))

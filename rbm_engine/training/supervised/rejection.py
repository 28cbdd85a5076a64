"""Learning to reject: a network for pictures gets one more output, for "none of the classes"."""

from dataclasses import replace
from typing import cast

import numpy as np

from rbm_engine.core.arrays import Floats, spread_cases
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.data.framing import Framing
from rbm_engine.errors import EngineError, UnsupportedError
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Network, propagate
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.recipe.options import TrainingOptions
from rbm_engine.training.supervised.negatives import make_negatives, reframed

COPIES_A_NEGATIVE = 0.5
FALSE_REJECTIONS = 0.01
FEWEST_TO_JUDGE = 200


def checked_counterexamples(images: Floats | None, options: TrainingOptions, data: Dataset) -> Floats | None:
    if images is None:
        return None
    if not options.negatives:
        raise UnsupportedError("counterexamples are learnt along with negatives; set negatives above 0.")
    cases = data.description.cases(images)
    if not 0 <= cases.min() <= cases.max() <= 1:
        raise EngineError("The counterexamples must lie in 0..1, as the pictures do.")
    return cases


def added_cases(options: TrainingOptions) -> int:
    return round((1 + COPIES_A_NEGATIVE) * options.negatives)


def with_negatives(
    data: Dataset, options: TrainingOptions, framing: Framing, counterexamples: Floats | None
) -> Dataset:
    """Add negatives to the training split, with the label after the last class's."""
    if not options.negatives or data.image_shape is None:
        return data
    rng, real = random_stream(options, Purpose.NEGATIVES).generator, data.train.labelled()
    images = real.inputs.reshape(-1, *data.image_shape)
    negatives = make_negatives(images, real.labels, framing, options.negatives, rng).reshape(-1, data.width)
    if counterexamples is not None:
        negatives = np.vstack([negatives, counterexamples])
    copied = rng.integers(len(real), size=added_cases(options) - options.negatives)
    copies = reframed(images[copied], framing, rng).reshape(-1, data.width)
    inputs = np.vstack([data.train.inputs, copies, negatives], dtype=data.train.inputs.dtype)
    labels = [data.train.labels, real.labels[copied], np.full(len(negatives), len(data.classes))]
    return replace(data, train=Split(inputs, np.concatenate(labels)))


def with_few_false_rejections(model: Model, visible: Dataset) -> Model:
    """Lower the bias for "none", if that is needed for the network to accept nearly all real pictures."""
    real = held if (held := visible.validation) and len(held) >= FEWEST_TO_JUDGE else visible.train
    if len(real) < FEWEST_TO_JUDGE:
        return model
    *hidden, output = cast(Network, model.classifier).layers
    logits = propagate([*hidden, output], spread_cases(real.inputs, 10 * FEWEST_TO_JUDGE))
    bias = output.bias.copy()
    bias[-1] -= max(np.quantile(logits[:, -1] - logits[:, :-1].max(axis=1), 1 - FALSE_REJECTIONS), 0)
    return replace(model, classifier=Network((*hidden, replace(output, bias=bias)), rejects=True))

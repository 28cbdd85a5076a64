"""Going on from a trained model, without forgetting what it knew.

With few new cases, the model also replays cases that its RBMs generate (Robins 1995). A network is held to
its old probabilities on those, not just its labels, so that only the new cases move it (Li and Hoiem 2016).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats
from rbm_engine.core.units import Gaussian
from rbm_engine.data.dataset import UNLABELLED, Classes, Dataset, Split
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Classifier, Layer, Network
from rbm_engine.model.outputs import NumberOutput
from rbm_engine.model.sampling import sample
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.recipe.options import DistortionOptions, TrainingOptions
from rbm_engine.training.recipe.rules import cases_learnt
from rbm_engine.training.supervised.distortion import distort
from rbm_engine.training.supervised.negatives import make_negatives
from rbm_engine.training.supervised.network import DISTILLED

REPLAY_SWEEPS = 20
NEW_SHARE = 0.08
"""New cases are repeated until there are this many for each replayed one."""
NEGATIVES_SHARE = 0.25
HANDICAP = 4.0
"""How far a new output's logit starts under the others' mean, so that it takes none of their cases."""
CASES_COMPARED = 2000


@dataclass(frozen=True)
class Continuation:
    """Classes are matched by their text: a folder called 7 is 7 among digits, and "7" beside one called X."""

    parent: Model
    options: TrainingOptions

    def stack(self) -> Model:
        """The parent's RBMs, with its way of scaling, framing and reading inputs."""
        old = self.parent
        model = Model(old.rbms, old.description)
        return replace(model, standardisation=old.standardisation, framing=old.framing, reader=old.reader)

    def classes(self, new: Classes) -> Classes:
        """Replay keeps the old classes beside the `new`. Numbers that meet words become words."""
        old = self.parent.classes
        names = {str(name) for name in (*old, *new)}
        if len(names) == len(old):
            return old
        if not self.options.rehearsal:
            return new
        has_words = any(isinstance(name, str) for name in (*old, *new))
        return tuple(sorted(names)) if has_words else tuple(sorted(map(int, names)))

    def classifier(self, classes: Classes) -> Classifier | None:
        """The parent's network, with an output for each of any `classes`, if it can be trained on."""
        parent, options, network = self.parent, self.options, self.parent.classifier
        if not classes:
            network = parent.autoencoder if options.is_autoencoder else parent.regressor
        if not isinstance(network, Network):
            return network
        *hidden, output = network.layers
        pairs = zip(hidden, parent.rbms, strict=False)
        is_on_the_stack = all(np.array_equal(layer.weights, rbm.weights) for layer, rbm in pairs)
        if options.method == "frozen" and not is_on_the_stack:
            return None
        if not classes:
            return network
        # The output for "none" is kept only if it will be taught. A new output takes the appended row.
        rejects = options.can_reject and bool(options.negatives or (options.rehearsal and network.rejects))
        old = {name: row for row, name in enumerate([*map(str, parent.classes), *[None] * network.rejects])}
        rows = [old.get(name, -1) for name in [*map(str, classes), *[None] * rejects]]
        weights = np.vstack([output.weights, output.weights.mean(axis=0)])[rows]
        bias = np.append(output.bias, output.bias.mean() - HANDICAP).astype(output.bias.dtype)[rows]
        return Network((*hidden, Layer(weights, bias, Gaussian(len(bias)))), rejects)

    def with_replay(self, dataset: Dataset) -> Dataset:
        """A training split of `rehearsal` generated cases, and then the new ones."""
        parent, options, new = self.parent, self.options, dataset.train
        if not options.rehearsal:
            return dataset
        cases = sample(parent, options.rehearsal, REPLAY_SWEEPS, seed=options.seed)
        randomness = random_stream(options, Purpose.REHEARSAL)
        if options.augment and (shape := dataset.image_shape):
            # Samples are tidier than real writing.
            cases[::2] = distort(shape, DistortionOptions(), cases[::2], randomness)
        labels: NDArray[Any] = np.full(len(cases), UNLABELLED)
        output = options.classifier and parent.network and parent.network.output
        if isinstance(output, NumberOutput):
            # Drawn labels keep the intervals as wide as they were.
            labels = output.draw(parent.totals(cases), randomness)
        elif output and parent.classifier:
            places = np.array([list(map(str, dataset.classes)).index(str(name)) for name in parent.classes])
            labels = places[parent.predict(cases).indices]
        repeats = max(1, round(NEW_SHARE * len(cases) / len(new)))
        inputs = np.vstack([cases, *[new.inputs] * repeats], dtype=new.inputs.dtype)
        return replace(dataset, train=Split(inputs, np.hstack([labels, *[new.labels] * repeats])))

    def with_distillation_targets(self, examples: Dataset) -> Dataset:
        """For fine-tuning, label DISTILLED the replayed cases, and negatives if the parent rejects any."""
        asked, count, train = self.options.classifier, self.options.rehearsal, examples.train
        is_tuned = asked and asked.method in ("fine_tune", "unrolled") and not self.parent.regressor
        if not (count and asked and is_tuned) or asked.folds or asked.self_training_epochs:
            return examples
        inputs = train.inputs
        if self.parent.rejects and (shape := examples.image_shape):
            rng = random_stream(self.options, Purpose.NEGATIVES).generator
            images, wanted = inputs[:count].reshape(-1, *shape), round(NEGATIVES_SHARE * count)
            made = make_negatives(images, train.labels[:count], self.parent.framing, wanted, rng)
            inputs = np.vstack([made.reshape(-1, examples.width), inputs], dtype=inputs.dtype)
        labels = np.append(np.full(len(inputs) - len(train) + count, DISTILLED), train.labels[count:])
        return replace(examples, train=Split(inputs, labels))

    def with_old_statistics(self, model: Model, dataset: Dataset) -> Model:
        """Keep the parent's statistics, which were measured on real cases and not on replayed ones."""
        parent, replays = self.parent, self.options.rehearsal
        if model.class_means is not None and parent.class_means is not None:
            old = dict(zip(map(str, parent.classes), parent.class_means, strict=True))
            for label, name in enumerate(map(str, model.classes)):
                if name in old and (replays or label not in dataset.train.labels):
                    model.class_means[label] = old[name]
        familiarity = None if model.rejects else parent.familiarity
        return replace(model, familiarity=familiarity, input_mean=parent.mean_visible) if replays else model

    def with_lineage(self, model: Model, dataset: Dataset) -> Model:
        """Record how much the model has learnt from, and how it differs from its parent."""
        parent, metrics = self.parent, dict(model.metrics)
        if "reader" in parent.metrics:
            metrics["reader"] = parent.metrics["reader"]
        if self.options.rehearsal:
            metrics["cases_learnt"] += cases_learnt(parent)
        lost = sorted(set(map(str, parent.classes)) - set(map(str, model.classes)))
        if lost and model.classifier:
            message = (
                f"The model no longer has {len(lost)} of start_from's classes ({', '.join(lost[:10])}), "
                "which the data lacks. To keep them, add cases of them or set rehearsal to 10000."
            )
            metrics["warnings"] = [*metrics["warnings"], {"code": "classes_dropped", "message": message}]
        elif parent.classes and model.classes:
            cases = dataset.train.labelled()
            labels = np.array(dataset.classes, str)[cases.labels]
            others = sample(parent, CASES_COMPARED, REPLAY_SWEEPS, seed=self.options.seed + 1)
            metrics["change"] = {
                "error_rate_before": float((_answers(parent, cases.inputs) != labels).mean()),
                "error_rate_after": float((_answers(model, cases.inputs) != labels).mean()),
                "other_answers_changed": float((_answers(parent, others) != _answers(model, others)).mean()),
            }
        return replace(model, metrics=metrics)


def _answers(model: Model, inputs: Floats) -> NDArray[np.str_]:
    return np.array(model.classes, str)[model.predict(inputs).indices]

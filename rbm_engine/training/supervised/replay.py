"""Pseudo-rehearsal (Robins 1995): a model that learns a few more cases also replays its own samples.

The RBMs generate cases like the old data, and the old classifier labels them. A network is held to its old
probabilities, not just its labels, so that nothing but the new cases moves it (Li and Hoiem 2016).
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import UNLABELLED, Dataset, Split
from rbm_engine.errors import UnsupportedError
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Network
from rbm_engine.model.sampling import sample
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.recipe.holdout import FEWEST_TO_DECIDE
from rbm_engine.training.recipe.options import DistortionOptions, Fields, TrainingOptions, merge
from rbm_engine.training.recipe.statistics import Statistics
from rbm_engine.training.supervised.distortion import distort
from rbm_engine.training.supervised.negatives import make_negatives
from rbm_engine.training.supervised.network import DISTILLED
from rbm_engine.training.supervised.widening import dropped_classes, names_of

REPLAYED_CASES = 10_000
SWEEPS = 20
NEW_SHARE = 0.08
"""New cases are repeated until there are this many for each replayed one."""
NEGATIVES_A_CASE = 0.25
UNRECORDED_CASES = 5000
"""What a model is taken to have learnt from, if its file does not say."""
CASES_COMPARED = 2000


def rehearsal_defaults(
    asked: TrainingOptions, given: Fields, dataset: Statistics, start_from: Model | None
) -> Fields:
    """Rehearse, gently, unless the new data replaces the old: it is as ample, or is another task's."""
    if start_from is None or asked.preset == "course" or not _can_rehearse(asked, dataset, start_from):
        return {}
    cases = dataset.count("train")
    old, new = names_of(start_from.classes), names_of(dataset.classes)
    has_all = old <= new if asked.classifier else len(old) <= len(new)
    is_ample = has_all and 2 * cases >= cases_learnt(start_from)
    is_another_task = asked.classifier is not None and len(new) > 1 and not old & new
    if not given.get("rehearsal", not (is_ample or is_another_task)):
        return {}
    fields: Fields = {
        "rehearsal": REPLAYED_CASES,
        "negatives": 0,
        "pretrain": {"epochs": 5, "batch_size": 50},
    }
    if cases * asked.validation_fraction < FEWEST_TO_DECIDE and not _needs_validation(asked, given):
        fields["validation_fraction"] = 0
    if asked.classifier is None:
        return fields
    classifier: Fields = {
        "epochs": 10,
        "batch_size": 256,
        "keep_best": False,
        "label_smoothing": 0,
        "self_training_epochs": 0,
    }
    if asked.classifier.method == "fine_tune" and asked.classifier.optimiser == "adam":
        classifier |= {"learning_rate": 0.001, "weight_decay": 0}
    distortion = {name: round(0.3 * amount, 3) for name, amount in DistortionOptions()}
    return merge(fields, {"pretrain": {"epochs": 0}, "classifier": classifier, "distortion": distortion})


def check_rehearsal(options: TrainingOptions, dataset: Statistics, start_from: Model | None) -> None:
    if options.rehearsal and not (start_from and _can_rehearse(options, dataset, start_from)):
        raise UnsupportedError(
            "rehearsal needs a start_from with a classifier, and for new classes a network; set it to 0."
        )


def cases_learnt(model: Model) -> int:
    count = model.metrics.get("cases_learnt")
    return count if isinstance(count, int) else UNRECORDED_CASES


def with_replay(visible: Dataset, options: TrainingOptions, start_from: Model | None) -> Dataset:
    """A training split of `rehearsal` samples, and then the new cases."""
    if not (options.rehearsal and start_from):
        return visible
    new, randomness = visible.train, random_stream(options, Purpose.REHEARSAL)
    samples = _replay(start_from, options.rehearsal, options.seed)
    if options.augment and (shape := visible.image_shape):
        # Samples are tidier than real writing.
        samples[::2] = distort(shape, DistortionOptions(), samples[::2], randomness)
    labels = start_from.predict(samples).indices if options.classifier else np.full(len(samples), UNLABELLED)
    repeats = max(1, round(NEW_SHARE * len(samples) / len(new)))
    inputs = [start_from.limit(start_from.to_visible(samples)), *[new.inputs] * repeats]
    train = Split(np.vstack(inputs, dtype=new.inputs.dtype), np.hstack([labels, *[new.labels] * repeats]))
    return replace(visible, train=train)


def with_distillation_targets(
    examples: Dataset, options: TrainingOptions, start_from: Model | None
) -> Dataset:
    """For a network that is being fine-tuned, label the samples, and what it used to reject, DISTILLED."""
    asked = options.classifier
    is_fine_tuned = asked and asked.method == "fine_tune" and not (asked.folds or asked.self_training_epochs)
    if not (
        options.rehearsal and is_fine_tuned and start_from and isinstance(start_from.classifier, Network)
    ):
        return examples
    count, inputs = options.rehearsal, examples.train.inputs
    if start_from.rejects and (shape := examples.image_shape):
        rng, wanted = random_stream(options, Purpose.NEGATIVES).generator, round(NEGATIVES_A_CASE * count)
        samples = examples.train.select(slice(count))
        made = make_negatives(
            samples.inputs.reshape(-1, *shape), samples.labels, start_from.framing, wanted, rng
        )
        inputs = np.vstack([made.reshape(-1, examples.width), inputs], dtype=inputs.dtype)
    labels = np.full(len(inputs), DISTILLED)
    labels[len(inputs) - len(examples.train) + count :] = examples.train.labels[count:]
    return replace(examples, train=Split(inputs, labels))


def with_lineage(model: Model, options: TrainingOptions, dataset: Dataset, start_from: Model | None) -> Model:
    """Record how much the model has learnt from, and how it differs from the one that it continues."""
    metrics = model.metrics | {"cases_learnt": len(dataset.train)}
    if start_from and start_from.classifier and model.classifier:
        if dropped := dropped_classes(start_from, model):
            metrics["warnings"] = model.metrics["warnings"] + dropped
        else:
            metrics["change"] = _change(start_from, model, dataset, options.seed)
    if options.rehearsal and start_from:
        metrics["cases_learnt"] += cases_learnt(start_from)
        # These describe the real data, better than samples could.
        familiarity = None if model.rejects else start_from.familiarity or model.familiarity
        model = replace(model, familiarity=familiarity, input_mean=start_from.mean_visible)
        if model.class_means is not None and start_from.class_means is not None:
            old = dict(zip(map(str, start_from.classes), start_from.class_means, strict=True))
            means = [
                old.get(str(name), mean) for name, mean in zip(model.classes, model.class_means, strict=True)
            ]
            model = replace(model, class_means=np.array(means, start_from.class_means.dtype))
    return replace(model, metrics=metrics)


def _change(old: Model, new: Model, dataset: Dataset, seed: int) -> dict[str, float]:
    cases, samples = dataset.train.labelled(), _replay(old, CASES_COMPARED, seed + 1)
    labels = np.array(dataset.classes, str)[cases.labels]
    before, after = (float((_answers(model, cases.inputs) != labels).mean()) for model in (old, new))
    changed = float((_answers(old, samples) != _answers(new, samples)).mean())
    return {"error_rate_before": before, "error_rate_after": after, "other_answers_changed": changed}


def _answers(model: Model, inputs: Floats) -> NDArray[np.str_]:
    return np.array(model.classes, str)[model.predict(inputs).indices]


def _replay(model: Model, count: int, seed: int) -> Floats:
    return sample(model, count, SWEEPS, seed=seed)


def _needs_validation(asked: TrainingOptions, given: Fields) -> bool:
    choices = given.get("classifier") or {}
    is_searched = asked.classifier is not None and len(asked.classifier.rates) > 1
    return (
        is_searched or asked.pretrain.keep_best or bool(choices.get("keep_best") or choices.get("patience"))
    )


def _can_rehearse(options: TrainingOptions, dataset: Statistics, model: Model) -> bool:
    is_known = bool(model.classifier) and set(dataset.classes) <= set(model.classes)
    return not options.classifier or is_known or isinstance(model.classifier, Network)

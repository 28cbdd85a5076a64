"""The defaults: an ordered list of rules, each of which proposes values over those of the rules before it.

A rule reads the values settled so far, and cannot tell which of them the user gave. Restating a default
therefore changes nothing, provided that a rule comes after every rule that sets an option which it reads.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from rbm_engine.core.units import unit_type_of
from rbm_engine.data.dataset import Dataset
from rbm_engine.model import Model
from rbm_engine.model.classifiers import BeliefNet, Network
from rbm_engine.training.recipe.holdout import FEWEST_TO_DECIDE, Counts, count_cases
from rbm_engine.training.recipe.options import ClassifierOptions, DistortionOptions, Fields, TrainingOptions
from rbm_engine.training.recipe.statistics import Statistics

USUAL_CASES = 6500
"""The presets' epochs and batches are for this many training cases."""
MOST_UNITS_AN_INPUT = 8
FEWEST_INPUTS_A_CODE = 4
MILD_DISTORTION = {name: round(0.3 * amount, 3) for name, amount in DistortionOptions()}
WORTH_SELF_TRAINING = 0.05
"""The least share of unlabelled cases."""
REPLAYED_CASES = 10_000

FEWEST_TO_REJECT, FEWEST_SHOWN_TO_REJECT = 500, 25_000
"""With fewer labelled pictures, or a briefer run, a network rejects less than `Familiarity` does."""
NEGATIVES_A_CASE, FEWEST_NEGATIVES = 0.3, 1500

TABLE_EFFORT = {"default": 1, "accurate": 3, "generative": 1}
TABLE_PRETRAIN_UPDATES, TABLE_CLASSIFIER_UPDATES = 2000, 800
FEWEST_WHITENED_UPDATES = 500
"""Whitening slows the main directions, so a briefer run learns more without it."""
PRIOR_PRECISION = 3
"""Of a Gaussian prior on each weight of a table's classifier. The weight decay is this over the cases."""
ADAM_PRIOR = 500
"""The same for a regressor or an autoencoder. It is far larger, since Adam's steps are of a fixed size."""
CROSS_VALIDATED_CASES, FOLDS = range(20, 3000), 4

MOST_TEMPERED_UNITS = 750
DENSITY_EPOCHS, FEWEST_DENSITY_UPDATES, MOST_DENSITY_UPDATES = 40, 16_000, 60_000
MOST_EPOCHS = 500


@dataclass(frozen=True)
class Draft:
    """What a rule may read."""

    options: TrainingOptions
    """The values settled so far."""
    usual: TrainingOptions
    """What the rules so far propose. A rule that adjusts an option starts from its value here."""
    preset: TrainingOptions
    data: Dataset
    """A sample, which has the classes and the description."""
    statistics: Statistics
    parent: Model | None
    """The model that is being continued."""

    @property
    def counts(self) -> Counts:
        return count_cases(self.statistics, self.options.validation_fraction)

    @property
    def cases(self) -> int:
        """The training cases, before any are held out."""
        return self.statistics.count("train")

    @property
    def labelled(self) -> int:
        """Those of them that have a label."""
        return count_cases(self.statistics, 0).labelled

    @property
    def table_effort(self) -> int:
        """How many times the usual updates a table gets; 0 where a table's own defaults do not apply."""
        is_own_recipe = not (self.data.image_shape or self.options.rehearsal)
        return TABLE_EFFORT.get(self.options.preset, 0) * is_own_recipe

    @property
    def is_table_network(self) -> bool:
        return bool(self.table_effort) and self.options.method in ("fine_tune", "frozen")

    @property
    def is_regression(self) -> bool:
        return is_regression(self.options, self.data)

    def is_small_table(self, labelled: int) -> bool:
        """Whether to cross-validate. An interval means nothing without that, however few the cases."""
        fewest = FOLDS if self.is_regression else CROSS_VALIDATED_CASES.start
        return self.is_table_network and fewest <= labelled < CROSS_VALIDATED_CASES.stop


def suit_data(draft: Draft) -> Fields:
    fields: Fields = {"visible_type": "gaussian"} if draft.data.real_valued else {}
    if "validation" in draft.statistics.class_sizes:
        fields["validation_fraction"] = 0
    if draft.is_regression:
        fields["classifier"] = {"method": "fine_tune"}
    return fields if draft.labelled else fields | {"classifier": None}


def keep_shape(draft: Draft) -> Fields:
    """A model is continued only in its own shape."""
    if not (model := draft.parent):
        return {}
    fields: Fields = {
        "hidden_units": [rbm.hidden_units for rbm in model.rbms],
        "visible_type": unit_type_of(model.rbms[0].visible),
        "hidden_type": [unit_type_of(rbm.hidden) for rbm in model.rbms],
    }
    if model.autoencoder:
        return fields | {"classifier": {"method": "unrolled"}}
    is_belief_net = draft.options.classifier and isinstance(model.classifier, BeliefNet)
    return fields | {"classifier": {"method": "wake_sleep"}} if is_belief_net else fields


def augment_pictures(draft: Draft) -> Fields:
    return {"augment": draft.usual.augment and bool(draft.data.image_shape) and draft.options.can_augment}


def replay_if_needed(draft: Draft) -> Fields:
    """A model replays what it knew, unless the new data replaces that: it is as ample, or another task's."""
    model, classifier = draft.parent, draft.options.classifier
    if model is None or not can_replay(draft.options, draft.data, model):
        return {}
    old, new = set(map(str, model.classes)), set(map(str, draft.data.classes))
    has_all = old <= new if classifier else len(old) <= len(new)
    is_ample = has_all and 2 * draft.cases >= cases_learnt(model)
    is_another_task = classifier and old and len(new) > 1 and not old & new
    return {} if is_ample or is_another_task else {"rehearsal": REPLAYED_CASES}


def size_layers(draft: Draft) -> Fields:
    width = draft.data.width
    if draft.parent:
        return {}
    sizes = [min(size, max(MOST_UNITS_AN_INPUT * width, 32)) for size in draft.usual.layer_sizes]
    if draft.options.is_autoencoder:
        hidden = sizes[:-1] if draft.data.image_shape else [128 if width <= 128 else 500]
        return {"hidden_units": [*hidden, min(sizes[-1], max(width // FEWEST_INPUTS_A_CODE, 2))]}
    if draft.table_effort:
        return {"hidden_units": [256 if width <= 128 else 500] * len(draft.options.hidden_types)}
    return {"hidden_units": sizes}


def linear_code(draft: Draft) -> Fields:
    """An autoencoder's code is real numbers, each of which can say far more than a binary unit."""
    if draft.parent or not draft.options.is_autoencoder:
        return {}
    return {"hidden_type": ["binary"] * (len(draft.options.layer_sizes) - 1) + ["gaussian"]}


def hold_out_cases(draft: Draft) -> Fields:
    """A small table is cross-validated, and a few corrections all learnt, unless an option needs cases."""
    options, classifier = draft.options, draft.options.classifier
    is_needed = options.preset == "density" or options.pretrain.keep_best
    if is_needed or (classifier and classifier.needs_validation):
        return {}
    is_few = draft.cases * draft.usual.validation_fraction < FEWEST_TO_DECIDE
    is_small_table = draft.is_small_table(draft.labelled)
    return {"validation_fraction": 0} if is_small_table or (options.rehearsal and is_few) else {}


def suit_method(draft: Draft) -> Fields:
    """The base values are those for fine-tuning by Adam."""
    options, plain = draft.options, {"label_smoothing": 0, "rectify": False}
    if options.has_label_units:
        rate = 0.3 if options.visible_type == "binary" else 0.01
        length = {"epochs": 80, "batch_size": 100}
        steps = {"optimiser": "momentum", "momentum": 0, "learning_rate": rate, "weight_decay": 2e-4}
        # A generative model spends its weights on whatever it is shown, so the distortions are mild.
        return {"distortion": MILD_DISTORTION, "classifier": plain | length | steps}
    if options.is_autoencoder:
        decay = 0.05 if draft.data.image_shape else _decay(ADAM_PRIOR, draft.labelled, most=1)
        steps = {"epochs": 100, "batch_size": 64, "learning_rate": 0.002, "weight_decay": decay}
        return {"distortion": MILD_DISTORTION, "classifier": steps | {"label_smoothing": 0}}
    if options.method == "frozen":
        return {"classifier": plain | {"learning_rate": 0.02, "weight_decay": 0.01}}
    return {"classifier": {}} if options.classifier else {}


def scale_to_cases(draft: Draft) -> Fields:
    """Fewer cases get more epochs of smaller batches, for as many updates. More get fewer epochs."""
    usual, counts = draft.usual, draft.counts
    fields = {"pretrain": _scaled(usual.pretrain.epochs, usual.pretrain.batch_size, counts.train)}
    if draft.options.classifier and usual.classifier:
        fields["classifier"] = _scaled(usual.classifier.epochs, usual.classifier.batch_size, counts.labelled)
    return fields


def replay_gently(draft: Draft) -> Fields:
    if not draft.options.rehearsal:
        return {}
    if not (classifier := draft.options.classifier):
        return {"pretrain": {"epochs": 5, "batch_size": 50}}
    gentle: Fields = {"epochs": 10, "batch_size": 256, "label_smoothing": 0}
    if classifier.method != "frozen" and classifier.optimiser == "adam":
        gentle |= {"learning_rate": 0.001, "weight_decay": 0}
    return {"pretrain": {"epochs": 0, "batch_size": 50}, "classifier": gentle, "distortion": MILD_DISTORTION}


def table_batches(draft: Draft) -> Fields:
    if not draft.table_effort:
        return {}
    # Four batches an epoch at least: with fewer updates, a narrow table's weights never leave zero.
    size = min(max(draft.cases // 4, 8), 64)
    fields = {"pretrain": {"batch_size": size, "learn_variance": draft.options.visible_type == "gaussian"}}
    network = {"batch_size": 32 if draft.labelled < 10_000 else 128, "optimiser": "momentum"}
    return fields | {"classifier": network | {"label_smoothing": 0}} if draft.is_table_network else fields


def table_epochs(draft: Draft) -> Fields:
    options, effort = draft.options, draft.table_effort
    if not effort:
        return {}
    epochs = _epochs(effort * TABLE_PRETRAIN_UPDATES, draft.cases, options.pretrain.batch_size)
    fields = {"pretrain": {"epochs": max(epochs, 5)}}
    if draft.is_table_network and options.classifier:
        epochs = _epochs(effort * TABLE_CLASSIFIER_UPDATES, draft.labelled, options.classifier.batch_size)
        fields["classifier"] = {"epochs": max(epochs, 30)}
    return fields


def steady_regression(draft: Draft) -> Fields:
    """The slopes grow as the predicted spread shrinks, which Adam evens out and momentum would not."""
    if not draft.is_regression or draft.options.rehearsal:
        return {}
    fields: Fields = {"optimiser": "adam", "label_smoothing": 0}
    if draft.is_table_network:
        # The folds may choose four times this decay.
        fields |= {"learning_rate": 0.01, "weight_decay": _decay(ADAM_PRIOR, draft.labelled, most=0.25)}
    return {"classifier": fields}


def suit_optimiser(draft: Draft) -> Fields:
    """A table is mostly small and noisy, and has no distortions to regularise it, so it gets a prior."""
    classifier = draft.options.classifier
    if not classifier or classifier.optimiser == "adam" or draft.options.has_label_units:
        return {}
    prior = _decay(PRIOR_PRECISION, draft.labelled, most=0.1)
    rate, decay = (0.03, prior) if draft.is_table_network else (0.05, 1e-4)
    return {"classifier": {"learning_rate": rate, "weight_decay": decay}}


def choose_by_validation(draft: Draft) -> Fields:
    """Enough validation cases choose the epoch. With too few, a small table's folds choose its decay."""
    classifier, counts = draft.options.classifier, draft.counts
    if not classifier or draft.options.rehearsal:
        return {}
    if counts.labelled_validation >= FEWEST_TO_DECIDE:
        return {"classifier": {"keep_best": not classifier.folds}}
    is_small_table = draft.is_small_table(counts.labelled)
    return {"classifier": {"folds": FOLDS}} if is_small_table and not classifier.needs_validation else {}


def self_train(draft: Draft) -> Fields:
    """Not with folds, whose calibration it would undo."""
    classifier, counts = draft.options.classifier, draft.counts
    is_worth_it = counts.train - counts.labelled >= WORTH_SELF_TRAINING * counts.train
    if not (classifier and is_worth_it) or classifier.folds or draft.options.rehearsal or draft.is_regression:
        return {}
    usual = draft.preset.classifier or ClassifierOptions()
    most = _scaled(usual.epochs, usual.batch_size, counts.train)["epochs"]
    return {"classifier": {"self_training_epochs": math.ceil(min(classifier.epochs, most) / 4)}}


def learn_to_reject(draft: Draft) -> Fields:
    options, cases = draft.options, draft.labelled
    shown = cases * options.classifier.epochs if options.classifier else 0
    is_enough = cases >= FEWEST_TO_REJECT and shown >= FEWEST_SHOWN_TO_REJECT
    has_classes_of_pictures = draft.data.image_shape and not draft.is_regression
    if not (is_enough and has_classes_of_pictures and options.can_reject) or options.rehearsal:
        return {}
    return {"negatives": max(round(NEGATIVES_A_CASE * cases), min(FEWEST_NEGATIVES, cases))}


def density_batches(draft: Draft) -> Fields:
    """A few temperatures span too little of a large RBM. Its chains move on because learning raises the
    energy where they are, and whitening would damp that."""
    if draft.options.preset != "density":
        return {}
    large = {"gradient": "centred", "temperatures": 1, "batch_size": 100, "learning_rate": 0.12}
    fields: Fields = large if _is_large(draft) else {"batch_size": draft.preset.pretrain.batch_size}
    size = min(fields["batch_size"], draft.counts.train)
    return {"pretrain": fields | {"batch_size": size, "keep_best": draft.counts.validation > 0}}


def density_epochs(draft: Draft) -> Fields:
    if draft.options.preset != "density" or draft.options.rehearsal:
        return {}
    per_epoch = math.ceil(draft.counts.train / draft.options.pretrain.batch_size)
    updates = DENSITY_EPOCHS * (1 + _is_large(draft)) * per_epoch
    updates = min(max(updates, FEWEST_DENSITY_UPDATES), MOST_DENSITY_UPDATES)
    return {"pretrain": {"epochs": min(math.ceil(updates / per_epoch), MOST_EPOCHS)}}


def choose_gradient(draft: Draft) -> Fields:
    options, pretrain = draft.options, draft.options.pretrain
    if not options.biases:
        return {"pretrain": {"gradient": "plain"}}
    updates = pretrain.epochs * math.ceil(draft.cases / pretrain.batch_size)
    can_whiten = set(options.hidden_types) == {"binary"} and pretrain.sample_reconstruction
    is_whitened = draft.table_effort and can_whiten and updates >= FEWEST_WHITENED_UPDATES
    return {"pretrain": {"gradient": "whitened"}} if is_whitened else {}


def choose_chains(draft: Draft) -> Fields:
    """A persistent chain of unbounded units can run away, unless whitening damps it."""
    options = draft.options
    if draft.table_effort and options.pretrain.gradient == "whitened":
        decay = min(1e-3, 0.3 / draft.cases)
        # Learnt noise takes over the correlations, and what it leaves to the hidden units is slow to learn.
        is_slow = options.can_correlate_noise and not (draft.parent or options.layer_sizes[1:])
        steps = {"learning_rate": 1.0 if is_slow else 0.3, "momentum": 0, "weight_decay": decay}
        return {"pretrain": {"method": "pcd", "gibbs_steps": 2} | steps}
    is_bounded = set(options.unit_types) == {"binary"}
    return {} if is_bounded or options.preset == "density" else {"pretrain": {"method": "cd"}}


def temper_if_possible(draft: Draft) -> Fields:
    return {} if draft.options.can_temper else {"pretrain": {"temperatures": 1}}


def limit_pretraining_rates(draft: Draft) -> Fields:
    """The usual rate, lowered for more momentum, smaller batches or unbounded units."""
    options, pretrain = draft.options, draft.options.pretrain
    is_whitened = pretrain.gradient == "whitened"
    rate = draft.usual.layer_rates[0] * min((1 - pretrain.momentum) / (1 - draft.usual.pretrain.momentum), 1)
    if options.preset != "course":
        safe_batch = 16 if is_whitened else draft.preset.pretrain.batch_size
        rate *= min(math.sqrt(pretrain.batch_size / safe_batch), 1)
    rates, widths = [], [draft.data.width, *options.layer_sizes]
    for types, sizes in zip(pairwise(options.unit_types), pairwise(widths), strict=False):
        # Nothing limits unbounded units, so their steps must be small, and smaller still in a wide layer.
        limit = min(10 / sizes[0], 256 * rate / sizes[1]) if is_whitened else min(0.02, 2 / max(sizes))
        safe = rate if types == ("binary", "binary") else min(rate, (1 - pretrain.momentum) * limit)
        rates.append(float(f"{safe:.2g}"))
    return {"pretrain": {"learning_rate": rates[0] if len(set(rates)) == 1 else rates}}


def search_usual_values(draft: Draft) -> Fields:
    """The `density` preset searches around its own values, and leaves any other value as it is."""
    options, usual = draft.options, draft.usual
    if options.preset != "density" or not options.pretrain.keep_best:
        return {}
    is_usual = {
        "learning_rate": options.pretrain.learning_rate == usual.pretrain.learning_rate,
        "weight_decay": options.pretrain.weight_decay == usual.pretrain.weight_decay,
        "hidden_units": options.hidden_units == usual.hidden_units and not draft.parent,
    }
    return {"pretrain": {"search": [name for name in is_usual if is_usual[name]]}}


Rule = Callable[[Draft], Fields]

COURSE_RULES: list[Rule] = [suit_data, keep_shape, augment_pictures, limit_pretraining_rates]
"""The course's recipe changes only where it could not run otherwise."""

RULES: list[Rule] = [
    # The model's shape, and what it learns from.
    suit_data,
    keep_shape,
    augment_pictures,
    replay_if_needed,
    size_layers,
    linear_code,
    hold_out_cases,
    # The length of each stage.
    suit_method,
    scale_to_cases,
    replay_gently,
    table_batches,
    table_epochs,
    density_batches,
    density_epochs,
    # The classifier.
    steady_regression,
    suit_optimiser,
    choose_by_validation,
    self_train,
    learn_to_reject,
    # The RBMs.
    choose_gradient,
    choose_chains,
    temper_if_possible,
    limit_pretraining_rates,
    search_usual_values,
]


def is_regression(options: TrainingOptions, data: Dataset) -> bool:
    return data.label_kind == "number" and options.method not in (None, "unrolled")


def can_replay(options: TrainingOptions, data: Dataset, model: Model) -> bool:
    """The old classifier labels the replayed cases, and only a network can gain classes."""
    if options.is_autoencoder or is_regression(options, data):
        return bool(model.autoencoder if options.is_autoencoder else model.regressor)
    is_known = bool(model.classifier) and set(map(str, data.classes)) <= set(map(str, model.classes))
    return not options.classifier or is_known or isinstance(model.classifier, Network)


def cases_learnt(model: Model) -> int:
    """An imported model does not say, and is taken to have learnt from a usual number."""
    count = model.metrics.get("cases_learnt")
    return count if isinstance(count, int) else 5000


def _decay(prior: float, cases: int, most: float) -> float:
    return float(f"{min(prior / max(cases, 1), most):.2g}")


def _scaled(epochs: int, batch_size: int, cases: int) -> Fields:
    factor = 2 ** round(math.log2(USUAL_CASES / cases)) if cases else 1
    return {
        "epochs": math.ceil(epochs * min(factor**0.6, 6)),
        "batch_size": round(batch_size / min(max(factor**0.4, 1), 4)),
    }


def _epochs(updates: int, cases: int, batch_size: int) -> int:
    return min(updates // max(math.ceil(cases / batch_size), 1), MOST_EPOCHS)


def _is_large(draft: Draft) -> bool:
    visible = draft.data.description.units(draft.options.visible_type).size
    return visible + draft.options.layer_sizes[0] > MOST_TEMPERED_UNITS

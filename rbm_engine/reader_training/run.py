"""Training a line reader: on made-up lines, and on keyed fields among them so that it forgets nothing."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from rbm_engine import model_file
from rbm_engine.core.arrays import Floats
from rbm_engine.files.limits import Limits
from rbm_engine.model import Model
from rbm_engine.reader_training.fields import Fields, KeyedField, evaluate_fields
from rbm_engine.reader_training.learning import Example, learn
from rbm_engine.reading.decoding import open_picture
from rbm_engine.reading.looking import look_over
from rbm_engine.reading.network import ROWS, weights_of
from rbm_engine.reading.reading import digit_model
from rbm_engine.reading.strips import DIGIT_ROWS, OVERHANG, as_strip, bounds, sample
from rbm_engine.synthetic.glyphs import Hands, built_in_hands, one_of
from rbm_engine.synthetic.lines import made_up_line
from rbm_engine.synthetic.paper import distorted
from rbm_engine.training.loop.progress import Progress, Reporter
from rbm_engine.training.loop.state import Parameters, Record, TrainingState
from rbm_engine.training.recipe.options import ReaderOptions

STAGE = "reader"
UPDATES_AN_EPOCH = 25
WARM_UP = 20
"""In updates."""
KEYED_SHARE = 0.4


def train_reader(
    model: Model,
    fields: Fields,
    options: ReaderOptions | None = None,
    *,
    seed: int = 0,
    validation_fraction: float = 0.1,
    limits: Limits | None = None,
    resume: bytes | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Model:
    """The model with a reader of its own, which has gone on to learn these fields. The rest is as `train`."""
    digit_model(model)
    options, rng, splits = options or ReaderOptions(), np.random.default_rng(seed), dict(fields)
    if "validation" not in splits:
        shuffled = [splits["train"][place] for place in rng.permutation(len(splits["train"]))]
        count = int(validation_fraction * len(shuffled))
        splits |= {"train": shuffled[count:], "validation": shuffled[:count]}
    checksum = zlib.crc32(repr(splits).encode(), zlib.crc32(model_file.dumps(model)))
    recipe = f"{options!r} {seed} {checksum}"
    state = TrainingState(recipe) if resume is None else TrainingState.from_bytes(resume, recipe)
    reporter = Reporter(on_progress, {STAGE: 1}, state, model.rbms[0])
    start = weights_of(model.reader)
    weights = state.keep(STAGE, start)
    trained = replace(model, reader=weights.vector, history=state.history)

    def error_rate(reading: Model, split: str) -> float:
        return evaluate_fields(reading, splits[split], limits, reporter.pulse).error_rate

    def measure() -> Record:
        return {"validation_error_rate": error_rate(trained, "validation")} if splits["validation"] else {}

    with threadpool_limits(1, "blas"):
        keyed = []
        for field in splits["train"]:
            reporter.pulse()
            keyed.append((_band_of(start, field, limits), field.text))
        draw = partial(_keyed_or_made_up, keyed, built_in_hands(rng))
        fit(weights, state, draw, options, seed, reporter, measure)
        metrics: Record = {name: {"error_rate": error_rate(trained, name)} for name in splits if splits[name]}
        witness = "validation" if splits["validation"] else "train"
        metrics["change"] = {
            "error_rate_before": error_rate(model, witness),
            "error_rate_after": metrics[witness]["error_rate"],
        }
    learnt = len(keyed) + model.metrics.get(STAGE, {}).get("fields_learnt", 0)
    kept = {name: model.metrics[name] for name in ("cases_learnt",) if name in model.metrics}
    return replace(trained, metrics=metrics | kept | {STAGE: {"fields_learnt": learnt}, "warnings": []})


def fit(
    weights: Parameters,
    state: TrainingState,
    draw: Callable[[Generator], Example],
    options: ReaderOptions,
    seed: int,
    reporter: Reporter,
    measure: Callable[[], Record] = dict,
) -> None:
    """Train the epochs that the history lacks. Each has its own stream of the seed, so it can be resumed."""
    velocities, total = state.keep_zeros("velocities", weights), options.epochs * UPDATES_AN_EPOCH
    for epoch in range(len(state.history), options.epochs):
        updates = range(epoch * UPDATES_AN_EPOCH, (epoch + 1) * UPDATES_AN_EPOCH)
        rates = [options.learning_rate * min((n + 1) / WARM_UP, 1 - n / total) for n in updates]
        losses = []
        for loss in learn(
            weights.arrays, velocities.arrays, draw, rates, np.random.default_rng([seed, 1 + epoch])
        ):
            losses.append(loss)
            reporter.advance((updates.start + len(losses)) / total)
        record = {
            "stage": STAGE,
            "epoch": epoch + 1,
            "learning_rate": rates[0],
            "train_loss": float(np.mean(losses)),
        }
        state.history.append(record | measure())
        reporter.report(epoch_ended=True)


def made_up_example(hands: Hands, rng: Generator) -> Example:
    """It overhangs its picture as far as a real strip does, or the overhang would give its kind away."""
    grey, text, centres, owners = made_up_line(hands, rng)
    (_, inside), overhang = bounds(~np.isnan(grey)), round(OVERHANG * DIGIT_ROWS)
    shown = slice(max(inside.start - overhang, 0), inside.stop + overhang)
    return Example(as_strip(grey[:, shown]), text, centres - shown.start, owners[:, shown])


def _band_of(weights: Sequence[Floats], field: KeyedField, limits: Limits | None) -> Floats:
    """The part of the picture in which the reader finds the field's text, or else most writing."""
    picture = open_picture(field.file, limits)
    looks = look_over(weights, picture)
    best = max(looks, key=lambda look: look.weight * (look.texts().get(field.text, 0) + 0.01))
    return sample(picture.grey, best.band, 2 * ROWS)


def _keyed_or_made_up(keyed: Sequence[tuple[Floats, str]], hands: Hands, rng: Generator) -> Example:
    if rng.random() > KEYED_SHARE:
        return made_up_example(hands, rng)
    band, text = one_of(keyed, rng)
    return Example(as_strip(distorted(band, rng)), text)

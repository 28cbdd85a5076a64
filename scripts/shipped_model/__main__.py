"""Train models/default.npz, with the options in models/request.json.

    python -m scripts.shipped_model MNIST_FOLDER

The folder holds MNIST's two training files, gzipped. models/README.md describes the data.
"""

import argparse
import gzip
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from rbm_engine import Dataset, Model, Split, TrainingOptions, load, save, train
from rbm_engine.core.arrays import Floats
from rbm_engine.data.dataset import UNLABELLED as NONE
from rbm_engine.data.framing import Framing, frame
from rbm_engine.reading.strips import as_strip
from rbm_engine.reading.tracing import trace_character
from rbm_engine.synthetic.glyphs import NOT_DIGITS, built_in_hands
from rbm_engine.synthetic.lines import made_up_line
from rbm_engine.synthetic.pen import TEMPLATES
from rbm_engine.training.loop.epochs import Purpose, random_stream
from rbm_engine.training.recipe.holdout import hold_out
from rbm_engine.training.recipe.options import merge
from rbm_engine.training.supervised.negatives import without_lookalikes
from scripts.shipped_model.cache import fingerprint
from scripts.shipped_model.characters import printed, struck_through
from service.settings import Settings
from service.store.built_in.drawn import SHAPE, photographed, written
from service.store.built_in.usps import fetch_usps

MODELS = Path(__file__).parents[2] / "models"
MNIST_TRAINED_ON = 50_000
"""The last 10,000 are kept for measuring."""
USUAL, RARE, OTHERS = TEMPLATES["usual"], TEMPLATES["rare"], TEMPLATES["others"]
USPS_REPEATS = 4
BOLDEST_LETTER = 0.2
SECOND_STAGE = {
    "seed": 1,
    "validation_fraction": 0,
    "pretrain": {"epochs": 0},
    "classifier": {"epochs": 10, "learning_rate": 0.0007},
}

Characters: TypeAlias = Iterable[tuple[Floats, int]]


def read_mnist(folder: Path) -> Split:
    images, labels = (
        np.frombuffer(
            gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return Split(images.reshape(-1, 28 * 28) / np.float32(255), labels.astype(np.int64))


def sources(usps: Split, mnist: Split) -> dict[str, Callable[[Generator], Characters]]:
    """Each kind of character, traced as the normaliser would trace it. NONE labels what is no digit."""
    return {
        "usps": lambda _: _traced(usps, 16),
        "mnist": lambda _: _traced(mnist, 28),
        "drawn": lambda rng: ((photographed(written(USUAL[str(d)], rng), rng), d) for d in _digits(100_000)),
        "printed": lambda rng: ((printed(str(d), rng), d) for d in _digits(22_000)),
        "lines": lambda rng: _cuts(9000, rng),
        "drawn letters": lambda rng: (
            (photographed(written(OTHERS["letters"], rng, BOLDEST_LETTER), rng), NONE) for _ in range(24_000)
        ),
        "printed letters": lambda rng: ((printed(letter, rng), NONE) for letter in NOT_DIGITS * 120),
    }


def _rarities(real: Split, rng: Generator) -> Iterator[tuple[Floats, int]]:
    """What the second stage adds: rare forms of digits, deletions, closing marks and currency signs."""
    for digit in list(RARE) * 1500:
        yield photographed(written(RARE[digit], rng), rng), int(digit)
    # A stroke through a 0 or a 7 leaves a 0 or a 7.
    for character, _ in islice(_traced(real.select(~np.isin(real.labels, (0, 7))), 28), 7000):
        yield struck_through(character, rng), NONE
    for _ in range(1500):
        yield photographed(written(OTHERS["closing_marks"], rng), rng), NONE
        yield printed("$", rng), NONE


def _digits(count: int) -> list[int]:
    return list(range(10)) * (count // 10)


def _traced(digits: Split, side: int) -> Characters:
    return zip(
        map(trace_character, digits.inputs.reshape(-1, side, side)), digits.labels.tolist(), strict=True
    )


def _cuts(lines: int, rng: Generator) -> Iterator[tuple[Floats, int]]:
    """Each digit of some made-up numbers, and as no digit what lies between the middles of two."""
    hands = built_in_hands(rng, 2000)
    for _ in range(lines):
        grey, text, centres, owners = made_up_line(hands, rng)
        ink, columns = as_strip(grey)[:, : grey.shape[1]].clip(0), np.arange(grey.shape[1])
        cuts = [(owners == place, int(digit)) for place, digit in enumerate(text) if digit.isdigit()]
        cuts += [
            ((owners >= 0) & (left < columns) & (columns < right), NONE) for left, right in pairwise(centres)
        ]
        yield from ((trace_character(ink * mask), label) for mask, label in cuts if (ink * mask).sum() > 10)


def framed(characters: Characters) -> Split:
    remaining, parts = iter(characters), []
    while chunk := list(islice(remaining, 1000)):
        inks, labels = zip(*chunk, strict=True)
        parts.append(Split(frame(inks, SHAPE, Framing()).reshape(len(inks), -1), np.array(labels)))
    return joined(parts)


def joined(splits: list[Split]) -> Split:
    return Split(np.vstack([split.inputs for split in splits]), np.hstack([split.labels for split in splits]))


def cached(path: Path, make: Callable[[Generator], Characters], seed: int) -> Split:
    if not path.exists():
        print(f"Making {path}", flush=True)
        np.savez(path, **vars(framed(make(np.random.default_rng(seed)))))
    with np.load(path) as arrays:
        return Split(**arrays)


def second_stage(
    first: Model, dataset: Dataset, others: Floats, rarities: Split, options: TrainingOptions
) -> Model:
    """A few more epochs with the rarities added, and the same cases held out."""
    dataset = hold_out(dataset, options.validation_fraction, random_stream(options, Purpose.HOLD_OUT))
    second = train(
        replace(dataset, train=joined([dataset.train, rarities.labelled()])),
        TrainingOptions(**merge(options.given(), SECOND_STAGE)),
        start_from=first,
        counterexamples=np.vstack([others, rarities.inputs[rarities.labels == NONE]]),
    )
    metrics = {name: value for name, value in second.metrics.items() if name != "change"}
    return replace(first, classifier=second.classifier, metrics=metrics)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("build/shipped"), help="Keeps finished steps")
    parser.add_argument("--output", type=Path, default=MODELS / "default.npz")
    arguments = parser.parse_args()
    usps = fetch_usps(Settings().dataset_mirror)
    mnist = read_mnist(arguments.mnist).select(slice(MNIST_TRAINED_ON))
    real = (array.tobytes() for split in (*usps.splits.values(), mnist) for array in vars(split).values())
    (cache := arguments.cache / fingerprint(*real)).mkdir(parents=True, exist_ok=True)
    kinds = sources(usps.train, mnist) | {"rarities": partial(_rarities, mnist)}
    made = {name: cached(cache / f"{name}.npz", kinds[name], seed) for seed, name in enumerate(kinds)}
    rarities = made.pop("rarities")
    digits = joined([*(split.labelled() for split in made.values()), *[usps.train] * USPS_REPEATS])
    some, cuts = digits.select(slice(None, None, 61)), made["lines"]
    wrong_cuts = without_lookalikes(cuts.inputs[cuts.labels == NONE], some.inputs, some.labels)
    others = np.vstack([wrong_cuts, made["drawn letters"].inputs, made["printed letters"].inputs])
    options = TrainingOptions.model_validate_json((MODELS / "request.json").read_bytes())
    dataset = replace(usps, train=digits)
    first = cache / f"first-stage-{fingerprint(json.dumps(options.given()).encode())}.npz"
    if not first.exists():
        save(train(dataset, options, counterexamples=others), first)
    model = second_stage(load(first), dataset, others, rarities, options)
    save(replace(model, framing=Framing()), arguments.output)
    print(model.metrics)


if __name__ == "__main__":
    main()

import contextlib
import io
import json
import re
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

from rbm_engine import model_file
from rbm_engine.core.units import Rectified
from rbm_engine.drawing.curves import training_curves
from rbm_engine.drawing.mosaic import weight_mosaic
from rbm_engine.errors import EngineError, ModelFileError
from rbm_engine.model.classifiers import Layer, Network
from rbm_engine.model.inpainting import inpaint
from rbm_engine.model.sampling import sample
from rbm_engine.model.scoring import score
from tests import small_models as small


def arrays_of(model):
    return dict(np.load(io.BytesIO(model_file.dumps(model)), allow_pickle=False))


def npz(arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **{name: array for name, array in arrays.items() if array is not None})
    return buffer.getvalue()


def with_meta(model, **changes):
    arrays = arrays_of(model)
    return npz(arrays | {"class_means": None, "meta": json.dumps(json.loads(str(arrays["meta"])) | changes)})


def use_in_every_way(model):
    """Each operation gives finite numbers, or a refusal of the engine's own."""
    inputs = small.inputs(2)
    operations = [
        lambda: model.predict(inputs).probabilities,
        lambda: model.encode(inputs),
        lambda: model.reconstruct(inputs).error,
        lambda: score(model, inputs, 0.0).log_likelihood,
        lambda: inpaint(model, np.where(inputs > 0.5, np.nan, inputs)),
        lambda: sample(model, 2, steps=2, seed=0),
        lambda: sample(model, 2, steps=2, seed=0, label=model.classes[0] if model.classes else None),
        lambda: len(weight_mosaic(model, len(model.rbms))),
    ]
    for operation in operations:
        with contextlib.suppress(EngineError):
            assert np.isfinite(operation()).all()


@pytest.mark.parametrize("make", small.KINDS)
def test_a_model_survives_the_round_trip(make, tmp_path):
    model = make()
    model_file.save(model, tmp_path / "model.npz")
    loaded = model_file.load(tmp_path / "model.npz")
    assert (loaded.description, loaded.classes, loaded.history) == (
        model.description,
        model.classes,
        model.history,
    )
    assert (repr(loaded.rbms), repr(loaded.classifier)) == (repr(model.rbms), repr(model.classifier))
    np.testing.assert_allclose(
        loaded.reconstruct(small.inputs(3)).images, model.reconstruct(small.inputs(3)).images, atol=1e-5
    )
    assert model_file.dumps(loaded) == model_file.dumps(model)


def test_loaded_weights_are_laid_out_for_small_batches():
    loaded = model_file.loads(model_file.dumps(small.network()))
    assert all(layer.weights.T.flags.c_contiguous for layer in loaded.classifier.layers)


@pytest.mark.parametrize(
    ("recipe", "make"),
    [(0, small.network), (0, small.rejecting), (1, small.belief_net), (1, small.labelled_rbm)],
)
def test_the_documented_numpy_reproduces_a_prediction(recipe, make, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "model-file.md").read_text(encoding="utf-8")
    model, images, defined = make(), small.inputs(20), {}
    model_file.save(model, tmp_path / "model.npz")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[recipe], defined)
    labels, probabilities = defined["predict"](tmp_path / "model.npz", images)
    prediction = model.predict(images)
    np.testing.assert_allclose(probabilities, prediction.probabilities, atol=1e-5)
    assert list(labels) == [model.classes[index] for index in prediction.indices]


def test_every_truncation_is_called_one():
    data = model_file.dumps(small.bare())
    for length in range(1, len(data)):
        with pytest.raises(ModelFileError, match="truncated"):
            model_file.loads(data[:length])


@pytest.mark.parametrize(
    "data",
    [b"", b"1,2,3\n", npz({"weights": np.eye(2)}), npz({"meta": np.eye(2)}), npz({"meta": "[]"})],
    ids=["empty", "text", "no meta", "numeric meta", "no version"],
)
def test_other_files_are_not_models(data):
    with pytest.raises(ModelFileError, match="not a model file"):
        model_file.loads(data)


def test_a_newer_format_is_named_whatever_else_has_changed():
    with pytest.raises(ModelFileError, match=r"newer format \(version 4\)"):
        model_file.loads(npz({"meta": '{"format_version": 4}'}))


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(ModelFileError, match="pickled"):
        model_file.loads(npz(arrays_of(small.bare()) | {"rbm0_weights": np.array([Trap()])}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("rbm1_weights", None, "no rbm1_weights"),
        ("rbm1_weights", np.zeros((4, 6)), "where n × 5 is needed"),
        ("rbm0_weights", np.zeros((0, 6)), "shape"),
        ("rbm0_hidden_bias", np.zeros(5, int), "int64"),
        ("rbm0_hidden_bias", np.full(5, np.nan), "not finite"),
        ("classifier0_weights", np.full((5, 6), 1e30), "beyond"),
        ("input_mean", np.full(6, 2.0), "within 0..1"),
        ("familiarity_limits", np.zeros(2), "shape"),
        ("standardisation_mean", np.zeros(6), "no standardisation_scale"),
    ],
)
def test_a_bad_array_is_named(name, array, message):
    with pytest.raises(ModelFileError, match=message):
        model_file.loads(npz(arrays_of(small.network()) | {name: array}))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": ["a", "b"]}, "2 classes for 3"),
        ({"classes": ["a", "a", "b"]}, "twice"),
        ({"classes": ["a", 1, 2]}, "meta.classes"),
        ({"classes": ["a", "b", "\ud800"]}, "not JSON"),
        ({"image_shape": [4, 4]}, "does not hold 6"),
        ({"metrics": {"test": {"loss": float("nan")}}}, "not JSON"),
        ({"metrics": {"test": {"error_rate": "low"}}}, "meta.metrics.test.error_rate"),
        ({"history": [3]}, "meta.history.0"),
        ({"request": {"deep": json.loads("[" * 300 + "]" * 300)}}, "nested"),
        ({"rbms": []}, "meta.rbms"),
        ({"columns": []}, "no columns"),
        ({"columns": [{"name": "a", "kind": "odd"}]}, "meta.columns.0.kind"),
    ],
)
def test_bad_meta_is_named(changes, message):
    with pytest.raises(ModelFileError, match=message):
        model_file.loads(with_meta(small.network(), **changes))


def test_label_units_and_a_belief_net_come_together():
    model = small.belief_net()
    unlabelled = (model.rbms[0], small.random_rbm(4, 5))
    for changes in ({"rbms": unlabelled}, {"classifier": None}, {"classifier": small.network().classifier}):
        with pytest.raises(ModelFileError, match="label units if the classifier is a belief net"):
            model_file.loads(model_file.dumps(replace(model, **changes)))


def test_weights_that_overflow_only_together_are_refused():
    large = Layer(np.full((6, 6), 1e6, np.float32), np.zeros(6, np.float32), Rectified(6))
    model = replace(small.network(), classifier=Network((large,) * 6 + (small.random_layer(3, 6),)))
    with pytest.raises(ModelFileError, match="overflow"):
        model_file.loads(model_file.dumps(model))


def test_other_byte_orders_and_precisions_load():
    model = small.network()
    arrays = {name: array.astype(array.dtype.newbyteorder(">")) for name, array in arrays_of(model).items()}
    loaded = model_file.loads(npz(arrays | {"classifier0_bias": arrays["classifier0_bias"].astype(float)}))
    assert model_file.dumps(loaded) == model_file.dumps(model)


def test_a_changed_byte_is_refused_or_harmless():
    original, refused = model_file.dumps(small.bare()), 0
    for place, flipped in enumerate(np.random.default_rng(0).integers(1, 256, len(original)).tolist()):
        damaged = bytearray(original)
        damaged[place] ^= flipped
        try:
            assert model_file.dumps(model_file.loads(bytes(damaged))) == original
        except ModelFileError:
            refused += 1
    assert len(original) / 2 < refused < len(original)


@pytest.mark.parametrize("make", small.KINDS)
def test_whatever_loads_can_be_used(make):
    random, loaded = Random(0), 0
    for _ in range(150):
        arrays = arrays_of(make())
        meta = re.sub(
            '(?<!"kind":)"(binary|gaussian|rectified)"',
            lambda kept: random.choice([kept[0], kept[0], '"gaussian"', '"rectified"']),
            str(arrays.pop("meta")),
        )
        factors = [1, 1, 1, 1, 1, 0, 1e-300, 1e-30, -1, 1e5]
        arrays = {name: array * random.choice(factors) for name, array in arrays.items()}
        try:
            model = model_file.loads(npz(arrays | {"meta": meta}))
        except ModelFileError:
            continue
        use_in_every_way(model)
        loaded += 1
    assert loaded >= 10


def test_any_history_that_loads_can_be_drawn():
    odd = [None, "x", [1], {"a": 1}, True, 1e308, -1e29, 5e-324, 0, 2**63]
    history = [{"stage": "\n<b>" * 99, "epoch": 2**63, "layer": value, "train_loss": value} for value in odd]
    loaded = model_file.loads(with_meta(small.bare(), history=history))
    assert training_curves(loaded.history).startswith(b"\x89PNG")


def test_a_tables_scores_noise_and_prototypes_survive_the_round_trip():
    model, rows = small.skewed_table(), [[1, None, 0.5, "red", None, 0], [9, 2, 0, "blue", "no", 1]]
    again = model_file.loads(model_file.dumps(model))
    assert model_file.dumps(again) == model_file.dumps(model)
    for use in (
        lambda each: each.predict(rows).probabilities,
        lambda each: score(each, rows, 0).log_likelihood,
    ):
        np.testing.assert_allclose(use(again), use(model), rtol=1e-5)
    np.testing.assert_array_equal(sample(again, 5, seed=0), sample(model, 5, seed=0))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("whitening", np.ones_like),
        ("standardisation_quantiles", lambda knots: knots[:3]),
        ("standardisation_quantiles", lambda knots: knots * [-1, 1, 1, 1]),
        ("standardisation_quantiles", lambda knots: knots[:, [0, 3, 2, 1]]),
        ("network_scale_scale", np.zeros_like),
        ("prototypes", lambda means: means + 2),
    ],
)
def test_a_tables_damaged_parts_are_refused_by_name(name, damage):
    arrays = arrays_of(small.skewed_table())
    with pytest.raises(ModelFileError, match=name):
        model_file.loads(npz(arrays | {name: damage(arrays[name])}))

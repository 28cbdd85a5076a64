import gzip
import json
from dataclasses import replace

import numpy as np
import pytest

from rbm_engine import model_file
from rbm_engine.core.rbm import RBM, free_energy
from rbm_engine.core.units import Rectified
from rbm_engine.errors import InvalidInputError
from tests.small_models import model_of

RANDOM = np.random.default_rng(0)
W, VISIBLE, HIDDEN = RANDOM.normal(size=(3, 5)), RANDOM.normal(size=5), RANDOM.normal(size=3)

FORMS = {
    "npy": lambda save, w: save.npy(w),
    "npz": lambda save, w: save.npz(anything=w),
    "mat": lambda save, w: save.mat(rbm_w=w, epoch=12),
    "mat 7.3": lambda save, w: save.mat73(W=w),
    "hdf5": lambda save, w: save.hdf5(W=w),
    "csv": lambda save, w: save.table(w),
    "gzipped text": lambda save, w: gzip.compress(save.table(w, " ").encode()),
    "csv with decimal commas": lambda save, w: save.table(w, ";").replace(".", ","),
    "csv from pandas": lambda save, w: save.table(
        [["", *range(len(w.T))], *([n, *r] for n, r in enumerate(w))]
    ),
    "json": lambda save, w: json.dumps(w.tolist()),
    "json object": lambda save, w: "\ufeff" + json.dumps({"weights": w.tolist(), "method": "exact"}),
}


def log_z(rbm):
    states = (np.arange(2**rbm.visible_units)[:, None] >> np.arange(rbm.visible_units)) & 1
    return np.logaddexp.reduce(-free_energy(rbm, states.astype(float)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("weights", [W, W.T], ids=["hidden × visible", "visible × hidden"])
def test_every_form_gives_the_same_log_z(read_weights, saved, form, weights):
    rbm = read_weights(FORMS[form](saved, weights))
    assert rbm.weights.dtype == np.float64
    assert log_z(rbm) == pytest.approx(log_z(RBM.from_weights(W)), rel=1e-13)


@pytest.mark.parametrize("value", [0, 50, -50])
def test_extreme_weights_are_kept(read_weights, saved, value):
    assert (read_weights(saved.table(np.full((3, 5), value))).weights == np.full((3, 5), value)).all()


@pytest.mark.parametrize("save", ["npz", "mat"])
@pytest.mark.parametrize("weights", [W, W.T])
@pytest.mark.parametrize(
    "names",
    [
        "weights visible_bias hidden_bias",
        "components_ intercept_visible_ intercept_hidden_",
        "vishid visbiases hidbiases",
        "W vbias hbias",
        "W b_v b_h",
        "W a b",
        "rbm0_weights rbm0_visible_bias rbm0_hidden_bias",
        "W b c",
        "arr_0 arr_1 arr_2",
    ],
)
def test_biases_are_found_under_their_usual_names(read_weights, saved, save, weights, names):
    rbm = read_weights(
        getattr(saved, save)(**dict(zip(names.split(), (weights, VISIBLE, HIDDEN), strict=True)))
    )
    assert log_z(rbm) == pytest.approx(log_z(RBM.from_weights(W, VISIBLE, HIDDEN)), rel=1e-13)


def test_a_square_matrix_with_biases_needs_its_orientation(read_weights, saved):
    square = W[:, :3]
    file = saved.npz(W=square.T, hbias=HIDDEN)
    with pytest.raises(InvalidInputError, match="orientation"):
        read_weights(file)
    assert np.array_equal(read_weights(file, orientation="visible_by_hidden").weights, square)
    assert np.array_equal(read_weights(saved.npz(weights=square, hbias=HIDDEN)).weights, square)
    assert np.array_equal(read_weights(saved.mat(vishid=square.T, hidbiases=HIDDEN)).weights, square)


def test_a_model_file_gives_its_first_rbm_if_that_is_binary(read_weights):
    first = RBM.from_weights(*(array.astype(np.float32) for array in (W, VISIBLE, HIDDEN)))
    file = model_file.dumps(model_of((first,)))
    rbm = read_weights(file)
    assert rbm.weights.dtype == np.float64
    assert np.array_equal(rbm.weights, first.weights)
    assert np.array_equal(rbm.hidden_bias, first.hidden_bias)
    with pytest.raises(InvalidInputError, match="Rectified"):
        read_weights(model_file.dumps(model_of((replace(first, hidden=Rectified(first.hidden_units)),))))
    with pytest.raises(InvalidInputError, match="truncated"):
        read_weights(file[:-40])


def test_unusable_weights_are_refused(read_weights, saved):
    for file, message in [
        (saved.npz(first=W, second=W), "Set array to one of 'first', 'second'"),
        (saved.npz(weights=W, hidden_bias=np.ones(4)), "3 × 5.*4 hidden"),
        (saved.npz(weights=W, offsets=VISIBLE), "'offsets'"),
        (saved.npz(weights=W, bias=np.ones(4)), "'bias'"),
        (saved.npy(np.where(W > 1, np.nan, W)), r"nan at \[1, 1\]"),
        (saved.npy(np.ones((2, 2, 2))), "shape"),
        ("[[1, 2], [3]]", r"\[1\] is a list of 1"),
        ("[[1, true]]", "a boolean"),
        ('[[1, "two"]]', "'two'"),
        ("[[1, null]]", "column 2 is empty"),
        ("[[1, NaN]]", "not valid JSON"),
        ("1,2\n3,\n", "Line 2, column 2 is empty"),
        ("1 1:0.5\n", "data set"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            read_weights(file)


def test_published_weights(read_weights, shared_data):
    rbm = read_weights((shared_data / "published-rbm" / "cd25-500.npz").read_bytes())
    assert rbm.weights.shape == (500, 784)
    assert rbm.visible_bias.any()
    assert rbm.hidden_bias.any()


@pytest.mark.parametrize(
    "nest",
    [
        lambda w, v, h: {"weights": w, "biases": {"visible": v, "hidden": h}},
        lambda w, v, h: {"weights": w, "visible": {"bias": v}, "hidden": {"bias": h}},
        lambda w, v, h: {"layer": {"W": w}, "biases": {"v": v, "h": h}},
    ],
)
def test_nested_biases_are_read(read_weights, nest):
    rbm = read_weights(json.dumps(nest(W.tolist(), VISIBLE.tolist(), HIDDEN.tolist())))
    np.testing.assert_array_equal(rbm.visible_bias, VISIBLE)
    np.testing.assert_array_equal(rbm.hidden_bias, HIDDEN)


def test_biases_that_cannot_be_placed_are_refused(read_weights, saved):
    for arrays in ({"extra/offsets": VISIBLE}, {"biases": np.ones((2, 3))}):
        with pytest.raises(InvalidInputError, match="visible_bias_array or hidden_bias_array"):
            read_weights(saved.hdf5(weights=W, **arrays))


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("0,1,2\n0.5,-0.5,0.25\n", [[0, 1, 2], [0.5, -0.5, 0.25]]),
        ("0,1\n0.5,2\n-1,0.25\n", [[0, 1], [0.5, 2], [-1, 0.25]]),
        ("1,2,3\n4,5,6\n7,8,9\n", [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("0.0,1.0\n0.892,1.034\n", [[0, 1], [0.892, 1.034]]),
        (",0,1\n0,0.892,1.034\n", [[0.892, 1.034]]),
        ("0,1,2,3,4,5,6,7\n" + "0.125," * 7 + "0.125\n", [[0.125] * 8]),
        ("unit,a,b\nh1,0.5,1.5\nh2,2.5,3.5\n", [[0.5, 1.5], [2.5, 3.5]]),
    ],
)
def test_a_first_line_that_counts_is_kept_unless_it_is_surely_a_header(read_weights, text, weights):
    assert read_weights(text).weights.tolist() == weights


@pytest.mark.parametrize("body", ["0.892,1.034\n0.296,0.562\n", "0.5,1.0\n0.25,0.5\n", "3,4\n5,6\n"])
def test_a_first_line_that_could_be_either_needs_the_option(read_weights, body):
    with pytest.raises(InvalidInputError, match="Set header"):
        read_weights("0,1\n" + body)
    assert [len(read_weights("0,1\n" + body, header=header).weights) for header in (True, False)] == [2, 3]


def test_no_part_of_a_table_of_weights_is_passed_over(read_weights, saved):
    for file, message in [
        ("0.1,0.2\n#N/A,#N/A\n0.3,0.4\n", "Line 2"),
        ("#N/A,#N/A\n0.1,0.2\n0.3,0.4\n", "Line 1"),
        ("0.1,0.2\n0.3,0.4\n#DIV/0!\n", "Line 3"),
        (saved.xlsx(W=[[0.1, 0.2], ["#N/A", "#N/A"], [0.3, 0.4]]), "Line 2"),
        (saved.xlsx(W=W.tolist(), b=[VISIBLE.tolist()]), "'b'"),
        ("0.1,0.2\n,\n0.3,0.4\n", "Line 2"),
        ("# name: W\n0.1 0.2\n0.3 0.4\n# name: b\n0.5 0.6\n", "Line 4"),
        ("0.1,x,y\n0.1,0.2,0.3\n0.3,0.4,0.5\n", "Set header"),
        ("0 1\n0.1 0.2 0.3\n0.3 0.4 0.5\n", "Line 1"),
        ("a,b,bias\n0.1,0.2,0.3\n", "'bias'"),
        ("0,0.1,0.2\n1,0.3,0.4\n2,0.5,0.6\n", "ignore_columns"),
        ("0.1,0.2\n0.3,0.4\n\n0.5,0.6\n0.7,0.8,0.9\n", "Line"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            read_weights(file)


@pytest.mark.parametrize(
    "extra",
    [
        {"sig": np.ones(5)},
        {"sigma": 0.5},
        {"type": "GBRBM"},
        {"visible_type": "gaussian"},
        {"U": np.ones((4, 3)), "label_bias": np.ones(4)},
        {"temperature": 2},
        {"z": np.ones(5)},
    ],
    ids=str,
)
@pytest.mark.parametrize("options", [{}, {"array": "W"}])
def test_a_file_with_further_parameters_is_refused_by_name(read_weights, saved, extra, options):
    arrays = {"W": W, "vbias": VISIBLE, "hbias": HIDDEN} | extra
    as_json = json.dumps({name: np.asarray(value).tolist() for name, value in arrays.items()})
    for file in (saved.npz(**arrays), saved.mat(**arrays), as_json):
        with pytest.raises(InvalidInputError, match=", ".join(map(repr, extra))):
            read_weights(file, **options)
        assert np.array_equal(read_weights(file, ignore_arrays=list(extra), **options).hidden_bias, HIDDEN)


def test_biases_are_found_beside_what_only_training_uses(read_weights, saved):
    for file, options in [
        (saved.mat(vishid=W.T, visbiases=VISIBLE, hidrecbiases=HIDDEN, vishidinc=W.T, epoch=3), {}),
        (saved.mat(rbm={"W": W, "vW": -W, "b": VISIBLE, "vb": -VISIBLE, "c": HIDDEN, "vc": -HIDDEN}), {}),
        (saved.mat(rbm={"type": "BBRBM", "W": W, "c": VISIBLE, "b": HIDDEN}), {}),
        (saved.npz(one_weights=W, one_visible_bias=VISIBLE, one_hidden_bias=HIDDEN), {}),
        (saved.npz(W=W, p=VISIBLE, q=HIDDEN), {"visible_bias_array": "p", "hidden_bias_array": "q"}),
        (
            saved.npz(W1=W, W2=W[:2, :3], b1=VISIBLE, c1=HIDDEN, b2=HIDDEN),
            {"array": "W1", "visible_bias_array": "b1", "hidden_bias_array": "c1"},
        ),
    ]:
        assert log_z(read_weights(file, **options)) == pytest.approx(
            log_z(RBM.from_weights(W, VISIBLE, HIDDEN))
        )

import io
import itertools

import numpy as np
import pytest
import scipy.io
from scipy.special import logsumexp

from tests.support.calls import answer, finish, npy, npz, ok, refused, under_way

RNG = np.random.default_rng(0)
WEIGHTS, VISIBLE_BIAS, HIDDEN_BIAS = RNG.normal(size=(4, 6)), RNG.normal(size=6), RNG.normal(size=4)


def enumerated(weights, visible_bias, hidden_bias):
    hidden, visible = (np.array([*itertools.product([0, 1], repeat=units)]) for units in weights.shape)
    return logsumexp(hidden @ weights @ visible.T + visible @ visible_bias + (hidden @ hidden_bias)[:, None])


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS.T])
def test_json_with_biases_in_either_orientation(api, weights):
    body = {
        "weights": weights.tolist(),
        "visible_bias": VISIBLE_BIAS.tolist(),
        "hidden_bias": HIDDEN_BIAS.tolist(),
    }
    reply = ok(api.post("/v1/log-z", json=body))
    assert reply["log_z"] == pytest.approx(enumerated(WEIGHTS, VISIBLE_BIAS, HIDDEN_BIAS), rel=1e-12)
    assert (reply["method"], reply["reliable"], reply["interval"]) == ("exact", True, [reply["log_z"]] * 2)


@pytest.mark.parametrize(
    "content",
    [
        npy(WEIGHTS),
        npz(weights=WEIGHTS.T),
        saved(lambda file: scipy.io.savemat(file, {"w": WEIGHTS})),
        saved(lambda file: np.savetxt(file, WEIGHTS, delimiter=",")),
    ],
    ids=["npy", "npz", "mat", "csv"],
)
def test_every_file_format_gives_the_same(api, content):
    reply = ok(api.post("/v1/log-z", files={"file": content}))
    assert reply["log_z"] == pytest.approx(enumerated(WEIGHTS, np.zeros(6), np.zeros(4)), rel=1e-12)


def test_the_courses_small_rbm(api):
    weights = 2 * np.random.RandomState(0).rand(2560).reshape(256, 10).T - 1
    assert round(ok(api.post("/v1/log-z", json={"weights": weights.tolist()}))["log_z"], 4) == 281.0401


def test_an_estimate_covers_the_exact_value(api):
    estimate = answer(api, api.post("/v1/log-z", files={"file": npy(WEIGHTS)}, data={"method": "ais"}))
    assert (estimate["method"], estimate["reliable"], estimate["doubts"]) == ("ais", True, [])
    assert estimate["interval"][0] <= enumerated(WEIGHTS, np.zeros(6), np.zeros(4)) <= estimate["interval"][1]
    assert estimate["effective_sample_size"] > 1


def test_a_long_sum_is_a_job_with_progress_that_can_be_cancelled(api):
    job = ok(api.post("/v1/log-z", files={"file": npy(RNG.normal(size=(30, 2000)))}), 202)
    assert (job["kind"], under_way(api, job["id"])["progress"]["stage"]) == ("log_z", "log Z")
    ok(api.post(f"/v1/jobs/{job['id']}/cancel"))
    assert finish(api, job["id"])["status"] == "cancelled"


def test_a_model_and_its_exported_file_agree(api, small_model):
    exported = api.get(f"/v1/models/{small_model}/model.npz").content
    assert (
        ok(api.post(f"/v1/models/{small_model}/log-z")).items()
        <= ok(api.post("/v1/log-z", files={"file": exported})).items()
    )


@pytest.mark.parametrize(
    ("body", "status", "phrase"),
    [
        ({}, 422, "weights"),
        ({"weights": []}, 422, "weights"),
        ({"weights": [[1, 2], [3]]}, 422, "weights[1]"),
        ({"weights": [[1, 2]], "visible_bias": [1, 2, 3]}, 422, "biases"),
        ({"weights": [[1e308] * 3] * 3}, 422, "overflows"),
        ({"weights": [[0] * 31] * 31, "method": "exact"}, 422, "30 units"),
        ({"weights": [[0] * 99] * 99, "effort": 1e6}, 413, "RBM_MAX_JOB_COST"),
    ],
)
def test_bad_requests_are_refused(api, body, status, phrase):
    refused(api.post("/v1/log-z", json=body), status, phrase)


def test_the_reply_says_what_was_read(api):
    file = npz(W=WEIGHTS.T, vbias=VISIBLE_BIAS, hbias=HIDDEN_BIAS, epoch=3)
    reply = ok(api.post("/v1/log-z", files={"file": file}))
    assert (reply["visible_units"], reply["hidden_units"]) == (6, 4)
    assert reply["reading"] == {
        "shape": [6, 4],
        "orientation": "visible_by_hidden",
        "arrays": {"weights": "W", "visible_bias": "vbias", "hidden_bias": "hbias"},
        "notes": ["These arrays were not used: 'epoch'."],
    }


def test_a_bernoulli_rbm_is_imported_as_a_model(api):
    from sklearn.neural_network import BernoulliRBM

    cases = np.random.default_rng(0).integers(2, size=(10, 6)).astype(float)
    rbm = BernoulliRBM(4, random_state=0, learning_rate=1).fit(cases)
    file = npz(**{name: value for name, value in vars(rbm).items() if name.endswith("_") and name[0] != "r"})
    model = ok(api.post("/v1/models", files={"file": file}), 201)
    assert (model["width"], model["hidden_units"]) == (6, [4])
    reply = ok(api.post(f"/v1/models/{model['id']}/encode", json={"images": cases.tolist()}))
    np.testing.assert_allclose(reply["features"], rbm.transform(cases), rtol=1e-6)
    log_z = enumerated(rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_)
    assert ok(api.post(f"/v1/models/{model['id']}/log-z"))["log_z"] == pytest.approx(log_z, rel=1e-6)


def test_imported_weights_show_their_pictures_shape_or_ask_which_way_they_lie(api):
    model = ok(api.post("/v1/models", files={"file": npy(np.ones((256, 3)))}), 201)
    assert (model["image_shape"], model["hidden_units"]) == ([16, 16], [3])
    model = ok(api.post("/v1/models", files={"file": npy(WEIGHTS.T)}, data={"image_shape": "2x3"}), 201)
    assert (model["image_shape"], model["hidden_units"]) == ([2, 3], [4])
    refused(api.post("/v1/models", files={"file": npy(np.ones((3, 3)))}), 422, "orientation")

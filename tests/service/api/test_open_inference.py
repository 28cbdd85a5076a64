import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.calls import digits, npz, ok, train, upload

IMAGES, LABELS = digits(100)


@pytest.fixture
def triton(service):
    with InferenceServerClient(service.url.removeprefix("http://")) as client:
        yield client


def tensor(array, binary=True):
    return [
        InferInput("images", array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
    ]


def test_health_and_metadata(triton, api):
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert (ok(api.get("/v2/health/live")), ok(api.get("/v2/health/ready"))) == (
        {"live": True},
        {"ready": True},
    )
    assert triton.get_server_metadata()["extensions"] == ["binary_tensor_data", "classification"]
    metadata = triton.get_model_metadata("default")
    assert metadata["inputs"] == [{"name": "images", "datatype": "FP32", "shape": [-1, 256]}]
    assert triton.is_model_ready("default", metadata["versions"][0])
    assert not triton.is_model_ready("default", "7")
    assert not triton.is_model_ready("nothing")


@pytest.mark.parametrize("binary", [True, False])
def test_inference_equals_v1(triton, api, binary):
    outputs = [InferRequestedOutput(name, binary) for name in ("labels", "probabilities", "features")]
    result = triton.infer("default", tensor(IMAGES, binary), outputs=outputs, request_id="mine")
    body = {"images": IMAGES.tolist()}
    v1 = ok(api.post("/v1/models/default/predict", json=body)) | ok(
        api.post("/v1/models/default/encode", json=body)
    )
    for output in outputs:
        np.testing.assert_allclose(result.as_numpy(output.name()), v1[output.name()], atol=1e-6)
    assert result.get_response()["id"] == "mine"


def test_with_no_outputs_named_all_come_as_the_metadata_says(triton):
    pixels = np.rint(255 * IMAGES[:2]).astype(np.uint8).reshape(2, 16, 16)
    result = triton.infer("default", tensor(pixels), parameters={"pixel_range": "0,255"})
    for output in triton.get_model_metadata("default")["outputs"]:
        array = result.as_numpy(output["name"])
        assert (np_to_triton_dtype(array.dtype), [-1, *array.shape[1:]]) == (
            output["datatype"],
            output["shape"],
        )
    assert result.as_numpy("labels").tolist() == LABELS[:2].tolist()


def test_named_classes_come_as_bytes(triton, service):
    api = service.api
    dataset = upload(api, npz(x=IMAGES, y=np.where(LABELS % 2, "odd", "évén")))["id"]
    model = train(api, dataset=dataset)["model"]
    expected = ok(api.post(f"/v1/models/{model}/predict", json={"images": IMAGES.tolist()}))["labels"]
    assert [label.decode() for label in triton.infer(model, tensor(IMAGES)).as_numpy("labels")] == expected
    as_json = triton.infer(model, tensor(IMAGES), outputs=[InferRequestedOutput("labels", False)])
    assert as_json.as_numpy("labels").tolist() == expected


@pytest.mark.parametrize(
    ("model", "inputs", "phrase"),
    [
        ("nothing", tensor(IMAGES), "no model"),
        ("default", tensor(IMAGES[:, :255].copy()), "256"),
        ("default", tensor(IMAGES * 255), "pixel_range"),
        ("default", tensor(IMAGES) * 2, "at most 1"),
    ],
)
def test_errors_reach_the_client_as_messages(triton, model, inputs, phrase):
    with pytest.raises(InferenceServerException, match=phrase):
        triton.infer(model, inputs)


def test_lengths_that_disagree_are_refused(api):
    infer, image = "/v2/models/default/infer", {"name": "images", "shape": [1, 256], "datatype": "FP32"}
    for reply, phrase in [
        (api.post(infer, json={"inputs": [image | {"data": [0]}]}), "256 values"),
        (
            api.post(infer, json={"inputs": [image | {"parameters": {"binary_data_size": 1024}}]}),
            "1024 bytes",
        ),
        (api.post(infer, json={}, headers={"Inference-Header-Content-Length": "99"}), "length"),
    ]:
        assert phrase in ok(reply, 400)["error"]


def test_a_request_as_mlservers_codecs_write_it(api):
    sent = {"name": "input-1", "shape": [2, 256], "datatype": "FP64", "data": IMAGES[:2].ravel().tolist()}
    for parameters in (None, {"content_type": "np", "headers": None}):
        body = {"id": None, "parameters": parameters, "inputs": [sent | {"parameters": parameters}]}
        for outputs in (None, [{"name": "labels", "parameters": parameters}]):
            reply = ok(api.post("/v2/models/default/infer", json=body | {"outputs": outputs}))
            assert reply["outputs"][0]["data"] == LABELS[:2].tolist()


@pytest.mark.parametrize("binary", [True, False])
def test_classification_gives_the_likeliest_classes(triton, binary):
    wanted = [InferRequestedOutput("probabilities", binary, class_count=3)]
    ranked = triton.infer("default", tensor(IMAGES), outputs=wanted).as_numpy("probabilities")
    probabilities = triton.infer("default", tensor(IMAGES)).as_numpy("probabilities")
    scores, indices, labels = np.array([text.split(":") for text in ranked.astype(str).flat], float).T
    assert ranked.shape == (100, 3)
    np.testing.assert_array_equal(indices, np.argsort(-probabilities)[:, :3].ravel())
    np.testing.assert_array_equal(labels, indices)
    np.testing.assert_allclose(scores, -np.sort(-probabilities)[:, :3].ravel(), atol=1e-5)


def test_classification_of_one_value_is_refused(triton):
    with pytest.raises(InferenceServerException, match="probabilities"):
        triton.infer("default", tensor(IMAGES), outputs=[InferRequestedOutput("labels", class_count=1)])


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_requests_may_be_compressed(triton, algorithm):
    result = triton.infer("default", tensor(IMAGES), request_compression_algorithm=algorithm)
    assert result.as_numpy("labels")[:3].tolist() == LABELS[:3].tolist()


def test_a_reply_too_large_as_json_points_to_binary(triton):
    blank = tensor(np.zeros((54_000, 256), np.uint8))
    with pytest.raises(InferenceServerException, match=r"binary.*RBM_MAX_JSON_BYTES"):
        triton.infer("default", blank, outputs=[InferRequestedOutput("features", binary_data=False)])


def test_a_tables_model_takes_a_data_frame_as_mlserver_sends_one(api):
    lines = [f"{20 + n % 9}.5,rough,oak\n{40 + n % 7}.5,smooth,elm\n" for n in range(30)]
    dataset = upload(api, ("height,bark,kind\n" + "".join(lines)).encode(), label_column="kind")["id"]
    model = train(api, dataset=dataset)["model"]

    def infer(**columns):
        kinds = {"bark": "BYTES", "height": "FP64", "spare": "BOOL"}
        inputs = [{"name": n, "shape": [2, 1], "datatype": kinds[n], "data": d} for n, d in columns.items()]
        body = {"parameters": {"content_type": "pd"}, "inputs": inputs, "outputs": [{"name": "confidence"}]}
        return api.post(f"/v2/models/{model}/infer", json=body)

    rows = [{"height": 22, "bark": "rough"}, {"height": None, "bark": "smooth"}]
    expected = ok(api.post(f"/v1/models/{model}/predict", json={"rows": rows}))["confidence"]
    reply = ok(infer(bark=["rough", "smooth"], spare=[True, False], height=[22, None]))
    assert reply["outputs"][0]["data"] == pytest.approx(expected, abs=1e-5)
    assert "2 values" in ok(infer(bark=["rough"], height=[22, 41]), 400)["error"]
    assert "height" in ok(infer(bark=["rough"] * 2, spare=[True] * 2), 400)["error"]


@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client_sends_a_table_by_columns(triton, service, binary):
    lines = [f"{20 + n % 9}.5,rough,0,oak\n{40 + n % 7}.5,smooth,1,elm\n" for n in range(30)]
    dataset = upload(service.api, ("height,bark,wet,kind\n" + "".join(lines)).encode(), label_column="kind")
    model = train(service.api, dataset=dataset["id"])["model"]
    columns = {
        "wet": np.array([False, True]),
        "bark": np.array([b"rough", b"smooth"], object),
        "height": np.array([22, np.nan if binary else 41]),
    }
    inputs = [
        InferInput(name, [2], np_to_triton_dtype(cells.dtype)).set_data_from_numpy(cells, binary)
        for name, cells in columns.items()
    ]
    rows = [
        {"height": 22, "bark": "rough", "wet": 0},
        {"height": None if binary else 41, "bark": "smooth", "wet": 1},
    ]
    expected = ok(service.api.post(f"/v1/models/{model}/predict", json={"rows": rows}))["probabilities"]
    np.testing.assert_allclose(triton.infer(model, inputs).as_numpy("probabilities"), expected, atol=1e-5)


def test_booleans_are_pixels_too(api):
    sent = {"name": "x", "shape": [2, 256], "datatype": "BOOL", "data": (IMAGES[:2] > 0.5).ravel().tolist()}
    reply = ok(api.post("/v2/models/default/infer", json={"inputs": [sent], "outputs": [{"name": "labels"}]}))
    assert reply["outputs"][0]["data"] == LABELS[:2].tolist()

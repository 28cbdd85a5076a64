from contextlib import ExitStack

import numpy as np
import pytest

from service.api.http.waiting import work_slot
from service.errors import BusyError
from tests.support.calls import NPY, answer, digits, npy, ok, refused

IMAGES, _ = digits(20)
SAMPLE, INPAINT = "/v1/models/default/sample", "/v1/models/default/inpaint"


def test_samples_follow_the_seed_and_look_like_the_label(api):
    def sample(seed):
        return answer(api, api.post(SAMPLE, json={"count": 10, "label": 3, "seed": seed}))["images"]

    images = sample(0)
    assert images == sample(0) != sample(1)
    assert ok(api.post("/v1/models/default/predict", json={"images": images}))["labels"].count(3) >= 8


def test_long_sampling_is_a_job_whose_result_stays_out_of_lists(api, small_model):
    reply = api.post(f"/v1/models/{small_model}/sample", json={"count": 600, "steps": 1500})
    job = ok(reply, 202)
    assert np.shape(answer(api, reply)["images"]) == (600, 256)
    (listed,) = ok(api.get("/v1/jobs?limit=1"))["items"]
    assert (listed["id"], listed["status"], listed["result"]) == (job["id"], "succeeded", None)


def test_sampling_past_a_limit_is_refused(api):
    assert len(ok(api.post(SAMPLE))["images"]) == 1
    refused(api.post(SAMPLE, json={"count": 10**6}), 413, "RBM_MAX_GENERATED_IMAGES")
    refused(api.post(SAMPLE, json={"count": 1000, "steps": 10**9}), 413, "RBM_MAX_JOB_COST")
    refused(api.get("/v1/models/default/samples.png?steps=1000000"), 413, "job")
    refused(api.post(SAMPLE, json={"label": 11}), 422, "11")
    refused(api.post(SAMPLE, json={"label": 11, "count": 1000}), 422, "11")


@pytest.mark.parametrize(("paper", "ink"), [(0, 1), (255, 0)])
def test_inpainting_keeps_known_pixels_and_beats_the_mean_image(api, paper, ink):
    whole = paper + IMAGES.astype(float) * (ink - paper)
    holed = [[*image[:128], *[None] * 128] for image in whole.tolist()]
    filled = np.array(ok(api.post(INPAINT, json={"images": holed, "pixel_range": [paper, ink]}))["images"])
    np.testing.assert_array_equal(filled[:, :128], whole[:, :128])
    mean = paper + digits(1000)[0].mean(axis=0) * (ink - paper)
    assert np.abs(filled - whole)[:, 128:].mean() < np.abs(mean - whole)[:, 128:].mean()
    as_npy = api.post(
        f"{INPAINT}?pixel_range={paper},{ink}", content=npy(np.array(holed, float)), headers=NPY
    )
    np.testing.assert_array_equal(ok(as_npy)["images"], filled)


def test_inpainting_refuses_bad_pixels(api):
    refused(api.post(INPAINT, json={"images": [None] * 255 + [9]}), 422, "pixel_range")
    refused(api.post(INPAINT, json={"images": [None] * 255 + ["0"]}), 422, "a string")
    refused(api.post(INPAINT, json={"images": [None] * 256}), 422, "sample")


def test_many_sweeps_of_a_tiny_model_count_as_long_work(api, small_model):
    refused(api.post(f"/v1/models/{small_model}/sample", json={"steps": 10**9}), 413, "RBM_MAX_JOB_COST")


def test_options_in_the_query_are_not_ignored(api):
    assert len(ok(api.post(f"{SAMPLE}?count=3"))["images"]) == 3


def test_a_job_inpaints_a_column_major_array(api):
    images = np.asfortranarray(digits(500)[0])
    images[:, 128:] = np.nan
    reply = api.post(INPAINT, content=npy(images))
    assert reply.status_code == 202
    np.testing.assert_array_equal(np.array(answer(api, reply)["images"])[:, :128], images[:, :128])


def test_past_32_long_requests_the_rest_are_told_to_come_back():
    with ExitStack() as busy:
        for _ in range(32):
            busy.enter_context(work_slot())
        with pytest.raises(BusyError):
            busy.enter_context(work_slot())
    with work_slot():
        pass

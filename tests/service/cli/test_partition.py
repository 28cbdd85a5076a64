import math
from pathlib import Path

import numpy as np
import pytest


def test_a_file(rbm):
    Path("zero.csv").write_text("0;0;0\n0;0;0\n")
    shown = rbm("log-z", "zero.csv", "--read", "delimiter=semicolon").out
    assert shown == f"log Z = {5 * math.log(2):.6f} (exact)\n"


def test_a_model(rbm, api, small_model):
    found = rbm("log-z", small_model, "--json").json()
    assert found == api.post(f"/v1/models/{small_model}/log-z").json()


@pytest.mark.slow
def test_a_job_is_followed(rbm):
    np.save("wide.npy", np.zeros((100, 200)))
    ran = rbm("log-z", "wide.npy", "--json")
    assert "Following job_" in ran.err
    assert ran.json()["log_z"] == pytest.approx(300 * math.log(2))
    assert "estimated by AIS" in rbm("jobs", "follow", ran.err.split()[1].rstrip(".")).out

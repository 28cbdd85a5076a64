"""The default preset on real digits."""

import pytest

from benchmarks import accuracy


@pytest.fixture(autouse=True)
def _data_folder(shared_data, monkeypatch):
    monkeypatch.setattr(accuracy, "DATA", shared_data)


def test_a_quick_request_beats_the_scikit_learn_pipelines_error():
    assert accuracy.ours(accuracy.usps(), accuracy.QUICK_REQUEST, seed=0) <= 0.059


@pytest.mark.slow
def test_the_default_preset_errs_on_at_most_three_percent_of_usps():
    data = accuracy.usps()
    assert sum(accuracy.ours(data, {}, seed) for seed in range(3)) / 3 <= 0.03


@pytest.mark.slow
@pytest.mark.parametrize("load", [accuracy.optdigits, accuracy.course])
def test_the_default_preset_matches_a_support_vector_machine(load):
    data = load()
    assert accuracy.ours(data, {}, seed=0) <= accuracy.svc(data).errors[0]

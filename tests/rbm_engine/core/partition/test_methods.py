import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

from rbm_engine.core.partition import choose_method, estimated_seconds, log_partition
from rbm_engine.core.rbm import RBM
from rbm_engine.core.units import Binary
from rbm_engine.errors import EngineError, UnsupportedError


def test_importing_loads_neither_scipy_nor_numba():
    code = "import sys, rbm_engine.core.partition; assert not {'scipy', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("shape", "kinds", "method"),
    [
        ((30, 99), {}, "exact"),
        ((99, 30), {}, "exact"),
        ((31, 31), {}, "ais"),
        ((99, 40), {"label_units": 10}, "exact"),
        ((99, 5), {"visible_type": "gaussian"}, "ais"),
        ((99, 5), {"hidden_type": "gaussian"}, "exact"),
    ],
)
def test_the_method_follows_the_smaller_binary_layer(random_rbm, shape, kinds, method):
    assert choose_method(random_rbm(*shape, **kinds), None, 30) == method


def test_exact_is_refused_past_the_limit(random_rbm):
    with pytest.raises(EngineError, match=r"limited to 8 units.*has 9"):
        log_partition(random_rbm(9, 20), method="exact", max_exact_units=8)


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"hidden_type": "rectified"}, "Rectified"),
        ({"hidden_type": "gaussian", "visible_type": "gaussian"}, "Gaussian"),
        ({"hidden_type": "gaussian", "label_units": 2}, "label"),
    ],
)
def test_units_with_no_closed_sum_are_refused_by_name(random_rbm, kinds, message):
    with pytest.raises(UnsupportedError, match=message):
        log_partition(random_rbm(3, 4, **kinds))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"weights": np.zeros((4, 3))}, {}, "hidden × visible"),
        ({"hidden_bias": np.full(3, np.nan)}, {}, "NaN"),
        ({"visible": Binary(9)}, {}, "do not fit"),
        ({}, {"method": "guess"}, "no method 'guess'"),
        ({}, {"effort": 0}, "effort"),
        ({}, {"seed": -1}, "seed"),
        ({}, {"threads": 0}, "threads"),
        ({}, {"visible_mean": np.zeros(3)}, "4 finite numbers"),
    ],
)
def test_bad_arguments_are_named(random_rbm, changes, options, message):
    with pytest.raises(EngineError, match=message):
        log_partition(replace(random_rbm(3, 4), **changes), **options)


@pytest.mark.parametrize("method", ["exact", "ais"])
def test_threads_do_not_change_the_result(random_rbm, method):
    rbm = random_rbm(18, 30)
    one, three = (log_partition(rbm, method=method, effort=0.1, threads=threads) for threads in (1, 3))
    assert one == three


@pytest.mark.parametrize("method", ["exact", "ais"])
def test_progress_comes_on_the_calling_thread_and_can_cancel_endless_work(random_rbm, method):
    fractions, threads_before = [], threading.active_count()

    def on_progress(fraction):
        assert threading.current_thread() is threading.main_thread()
        fractions.append(fraction)
        if fraction > 0:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        log_partition(
            random_rbm(45, 45),
            method=method,
            effort=1000,
            max_exact_units=45,
            threads=2,
            on_progress=on_progress,
        )
    assert fractions == sorted(fractions)
    assert 0 < fractions[-1] < 1
    assert threading.active_count() == threads_before


def test_estimated_time_follows_the_work(random_rbm):
    usual = estimated_seconds(random_rbm(22, 256), "exact")
    assert estimated_seconds(random_rbm(26, 256), "exact") == pytest.approx(16 * usual, rel=0.1)
    assert estimated_seconds(random_rbm(22, 256, scale=400), "exact") > 5 * usual
    assert np.isfinite(estimated_seconds(RBM.from_weights(np.full((22, 256), 1e308)), "exact"))
    rbm = random_rbm(100, 100)
    assert estimated_seconds(rbm, "ais", 4) == pytest.approx(4 * estimated_seconds(rbm, "ais"), rel=0.1)

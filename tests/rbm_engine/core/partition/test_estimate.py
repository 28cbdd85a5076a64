import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbm_engine.core.partition import log_partition
from rbm_engine.core.rbm import RBM


def assert_reliable_and_right(rbm, **options):
    exact, found = log_partition(rbm).log_z, log_partition(rbm, method="ais", effort=0.5, **options)
    assert (found.method, found.reliable, found.doubts) == ("ais", True, ())
    assert found.interval[0] <= exact <= found.interval[1] < found.interval[0] + 0.7
    assert 16 <= found.effective_sample_size <= 256.001


@pytest.mark.parametrize(
    "kinds",
    [{}, {"label_units": 4}, {"visible_type": "gaussian", "label_units": 4}, {"hidden_type": "gaussian"}],
)
def test_ordinary_rbms_of_each_kind(random_rbm, kinds):
    rbm = random_rbm(12, 20, scale=0.4, **kinds)
    assert_reliable_and_right(rbm, visible_mean=np.linspace(0, 1, rbm.visible.blocks[0].size))


@pytest.mark.parametrize(("weight", "tilt"), [(1, 0), (1, 3), (50, 0)])
def test_distant_modes_are_both_counted(two_modes, weight, tilt):
    assert_reliable_and_right(two_modes(12, 40, weight, tilt))


def test_a_narrow_mode_that_cooling_does_not_lead_to():
    pattern = np.resize([2.0, -2.0], 60)
    weights = np.tile(pattern, (12, 1))
    heavier_by = 5
    hidden_bias = (60 * np.log(2) - np.logaddexp(0, weights.sum(axis=0)).sum() + heavier_by) / 12
    assert_reliable_and_right(RBM.from_weights(weights, np.zeros(60), np.full(12, hidden_bias)))


@pytest.mark.slow
def test_lesser_modes_next_to_the_best_are_kept():
    """Each hidden unit stores one pattern, so a search by single flips leads all of them to the heaviest."""
    rng = np.random.default_rng(0)
    weights = rng.choice([-4.0, 4.0], (12, 60))
    hidden_bias = 60 * np.log(2) - np.logaddexp(0, weights).sum(axis=1) + rng.normal(-2, 0.5, 12)
    assert_reliable_and_right(RBM.from_weights(weights, np.zeros(60), hidden_bias))


@pytest.mark.slow
def test_more_hidden_modes_than_a_start_can_hold_are_doubted():
    """Twenty separate blocks, each with a wide mode and a narrow one of the same mass: 2²⁰ modes in all."""
    block = RBM.from_weights(np.full((3, 20), 4.0), np.zeros(20), np.full(3, 20 * (np.log(2) - 12) / 3))
    rbm = RBM.from_weights(np.kron(np.eye(20), block.weights), np.zeros(400), np.tile(block.hidden_bias, 20))
    found = log_partition(rbm, effort=0.1)
    assert 20 * log_partition(block).log_z - found.log_z > 1
    assert not found.reliable


@settings(max_examples=12)
@given(scale=st.sampled_from([0, 1e-30, 3, 400, 1e30, 1e300]), seed=st.integers(0, 1000))
@pytest.mark.slow
def test_any_scale_gives_finite_numbers_and_no_false_confidence(random_rbm, scale, seed):
    rbm = random_rbm(5, 8, scale, seed)
    found = log_partition(rbm, method="ais", effort=0.01, seed=seed)
    assert np.isfinite([*found.interval, found.effective_sample_size]).all()
    assert found.interval[0] <= found.log_z <= found.interval[1]
    assert not found.reliable or abs(found.log_z - log_partition(rbm).log_z) < 1


def test_the_seed_decides_the_estimate(random_rbm):
    first, again, other = (
        log_partition(random_rbm(5, 8), method="ais", effort=0.01, seed=s) for s in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.slow
def test_intervals_cover_and_reliable_estimates_are_right():
    from benchmarks.log_z import FAMILIES

    covered = []
    for name, family in FAMILIES.items():
        for seed in range(100, 105):
            rbm, _ = family(seed)
            exact, found = log_partition(rbm).log_z, log_partition(rbm, method="ais", seed=seed)
            covered.append(found.interval[0] <= exact <= found.interval[1])
            assert abs(found.log_z - exact) < 1 if found.reliable else name == "glassy"
    assert np.mean(covered) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("effort", "seed"), [(1, 0), (0.45, 7)])
def test_the_published_mnist_rbm_with_no_data(shared_data, effort, seed):
    """Its modes are all ones, which hold a third of its mass, and short pilots favour them."""
    with np.load(shared_data / "published-rbm" / "cd25-500.npz") as arrays:
        rbm = RBM.from_weights(arrays["weights"], arrays["visible_bias"], arrays["hidden_bias"])
    found = log_partition(rbm, effort=effort, seed=seed, threads=2)
    assert found.method == "ais"
    assert found.log_z == pytest.approx(451.28, abs=0.5)
    assert found.interval[0] < 451.28 < found.interval[1]

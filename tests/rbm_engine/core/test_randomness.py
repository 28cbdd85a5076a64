import numpy as np
import pytest

from rbm_engine.core.randomness import CourseRandomness, Randomness, course_draw


@pytest.mark.parametrize("probability", [0, 0.001, 0.3, 0.999, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bernoulli_has_the_right_frequency(probability, dtype):
    states = Randomness(0).bernoulli(np.full((1001, 333), probability, dtype))
    assert states.dtype == dtype
    assert abs(states.mean() - probability) <= 4 * np.sqrt(probability * (1 - probability) / states.size)


def test_streams_repeat_by_seed_and_differ_otherwise():
    def draw(randomness):
        return tuple(randomness.bernoulli(np.full(64, 0.5)))

    one = Randomness(1)
    assert draw(Randomness(1, 2)) == draw(Randomness(1, 2))
    streams = [one, one, one.branch(), one.branch(), Randomness(2), Randomness(1, 0), Randomness()]
    assert len({draw(stream) for stream in streams}) == len(streams)


def test_the_course_source_is_the_same_in_every_stream_of_a_seed_and_wraps_round():
    halves = np.full((3, 5), 0.5)
    assert (CourseRandomness(1, 5).bernoulli(halves) == CourseRandomness(1).branch().bernoulli(halves)).all()
    values = course_draw((400_000,), key=0)
    assert (values[350_381:] == values[: 400_000 - 350_381]).all()

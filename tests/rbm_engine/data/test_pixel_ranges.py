import pytest

from rbm_engine.data.pixel_ranges import parse_pixel_range
from rbm_engine.errors import InvalidInputError


@pytest.mark.parametrize(
    "value",
    ["-1,255", " [-1, 255] ", "-1..255", "-1 255", "-1.0,2.55e2", ["-1,255"], [-1, 255], ("-1", 255.0)],
)
def test_every_spelling_gives_the_same_pair(value):
    assert parse_pixel_range(value) == (-1, 255)


@pytest.mark.parametrize(
    "value", ["", "1", "1,1", "0,nan", "0,inf", "0,1,2", "a,b", 3, [0, None], [0, 10**400]]
)
def test_anything_else_is_refused(value):
    with pytest.raises(InvalidInputError, match="two numbers that differ"):
        parse_pixel_range(value)

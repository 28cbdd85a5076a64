import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.json_body import read_json
from rbm_engine.files.limits import Limits

LIMITS = Limits()
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


def read(value, **options):
    return read_json(json.dumps({"x": value, "y": [["["]]}).encode(), LIMITS, "x", **options)["x"]


@given(
    arrays(np.float64, array_shapes(max_dims=4), elements=st.floats(allow_nan=False, allow_infinity=False))
)
def test_arrays_come_back_exactly(array):
    np.testing.assert_array_equal(read(array.tolist()), array, strict=True)


@given(st.lists(ANY_JSON, max_size=3))
def test_anything_is_read_as_numpy_would_or_refused(value):
    try:
        array = read(value)
    except InvalidInputError:
        return
    np.testing.assert_array_equal(array, np.array(value, float), strict=True)


@given(
    st.dictionaries(
        st.text(st.characters(codec="utf-8", min_codepoint=1)), st.integers(0, 9) | st.lists(st.text())
    )
)
def test_other_fields_are_plain_values(fields):
    assert read_json(json.dumps(fields).encode(), LIMITS) == fields


@pytest.mark.parametrize("value", [[[1, 2], [3, [4]]], [1, [], [2, 3]], [[1, 2], [[], [3, 4]]]])
def test_lists_hidden_among_numbers_are_refused(value):
    with pytest.raises(InvalidInputError, match="expected a number"):
        read(value)


def test_nulls_become_nan_only_where_allowed():
    np.testing.assert_array_equal(read([[1, None]], null_is_nan=True), [[1, np.nan]])
    with pytest.raises(InvalidInputError, match=r"x\[0\]\[0\] is a string"):
        read([["1", None]], null_is_nan=True)


def test_a_large_option_is_refused_before_it_is_converted():
    with pytest.raises(LimitError, match="RBM_MAX_JSON_VALUES"):
        read_json(json.dumps({"x": [0] * 10_000}).encode(), LIMITS)


def test_a_key_with_a_nul_is_not_mistaken_for_another():
    with pytest.raises(InvalidInputError, match="NUL"):
        read_json(b'{"x": 1, "x\\u0000y": 2}', LIMITS)


def test_a_repeated_key_is_refused():
    with pytest.raises(InvalidInputError, match="'x' is repeated"):
        read_json(b'{"x": [1], "x": [2]}', LIMITS, "x")


def test_too_many_images_with_nulls_are_refused_before_they_are_converted():
    with pytest.raises(LimitError, match="RBM_MAX_GENERATED_IMAGES"):
        read([["never looked at"]] * (LIMITS.max_generated_images + 1), null_is_nan=True)


@pytest.mark.parametrize("key", ["x", "option"])
@pytest.mark.parametrize("entry", ["NaN", "-Infinity", "1e999", "9" * 30, "9" * 400, '"\\ud800"'])
def test_what_the_standard_forbids_is_refused(key, entry):
    with pytest.raises(InvalidInputError, match="not valid JSON"):
        read_json(f'{{"{key}": [0, {entry}]}}'.encode(), LIMITS, "x", null_is_nan=True)


@pytest.mark.parametrize("boolean", [True, False])
def test_a_boolean_is_no_number(boolean):
    with pytest.raises(InvalidInputError, match=r"x\[1\] is a boolean"):
        read([0, boolean])


def test_a_long_flat_list_comes_back_whole():
    np.testing.assert_array_equal(read([*range(10_000), None], null_is_nan=True), [*range(10_000), np.nan])


def test_deep_nesting_names_its_limit():
    with pytest.raises(LimitError, match="RBM_MAX_JSON_DEPTH"):
        read_json(b'{"x":' + b"[" * 200_000 + b"]" * 200_000 + b"}", LIMITS, "x")

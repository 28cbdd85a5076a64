import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.limits import Limits
from rbm_engine.files.npy import check_npz, read_npy

NUMBERS = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes()


@given(arrays.arrays(NUMBERS, arrays.array_shapes(min_dims=0, min_side=0)))
def test_a_body_reads_as_numpy_reads_it(saved, array):
    for stored in (array, array.T):
        np.testing.assert_array_equal(read_npy(saved.npy(stored), Limits()), stored, strict=True)


def test_the_result_is_a_view_of_the_body(saved):
    body = saved.npy(np.ones((2, 256), np.float32))
    assert np.shares_memory(read_npy(body, Limits()), np.frombuffer(body, np.uint8))


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions(version):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.arange(3), version)
    assert read_npy(file.getvalue(), Limits()).tolist() == [0, 1, 2]


def test_a_file_from_python_2(saved):
    assert read_npy(saved.npy(np.ones((2, 3))).replace(b"(2, 3), }  ", b"(2L, 3L), }"), Limits()).shape == (
        2,
        3,
    )


def test_bad_bodies_are_refused(saved):
    good = saved.npy(np.ones(4))
    for body, message in [
        (b"", "not a .npy"),
        (good[:40], "truncated"),
        (good[:-1], "32 bytes of values, and 31"),
        (good + good, "32 bytes of values"),
        (saved.npy(np.array([{}])), "Pickled"),
        (saved.npy(np.array(["a"])), "real numbers"),
        (saved.npy(np.array([1j])), "real numbers"),
        (saved.npy_header((-1, -1)) + bytes(8), "shape"),
        (saved.npy_header((0, 2**62)), "shape"),
        (saved.npy_header((True,)) + bytes(8), "shape"),
        (saved.npy_header((1,) * 70) + bytes(8), "shape"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            read_npy(body, Limits())


def test_a_cached_header_still_meets_the_limit(saved):
    body = saved.npy(np.ones(4))
    read_npy(body, Limits())
    with pytest.raises(LimitError, match="RBM_MAX_ARRAY_VALUES"):
        read_npy(body, Limits(max_array_values=3))


def test_check_npz(saved):
    good = saved.npz(meta="{}", a=np.ones(6), b=np.ones(6))
    check_npz(good, Limits())
    with pytest.raises(LimitError, match="RBM_MAX_ARRAY_VALUES"):
        check_npz(good, Limits(max_array_values=10))
    with pytest.raises(LimitError, match="RBM_MAX_DECOMPRESSED_BYTES"):
        check_npz(saved.zip({"a.npy": saved.npy_header((100,), "<U100000000")}), Limits())
    for data, message in [
        (saved.npz(a=np.array([{}])), "Pickled"),
        (good[:-30], "truncated"),
        (b"hello", "not an .npz"),
        (saved.zip({"a.npy": saved.npy_header((1000,))}), "declares 8,000 bytes"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            check_npz(data, Limits())

import ctypes

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfmonad as tm
from tfmonad import ffi
from tfmonad.native import strings

LENGTHS = [0, 1, 22, 23, 24, 63, 64, 127, 128, 255, 256, 1024, 2**14 - 1, 2**14, 2**21 + 5]


def check(items):
    """Both conversions, each against the C API's own accessors."""
    array = np.fromiter(items, object, len(items))
    assert ffi.Tensor(strings.to_tensor(array)).strings() == items
    if items:
        tensor = ffi.Tensor.of_strings([len(items)], items)
        assert strings.from_cells(ffi.TF_TensorData(tensor), array.shape).tolist() == items


@given(st.lists(st.binary(max_size=30), max_size=4), st.integers(0, 30))
def test_any_bytes(items, repeats):
    check(items * repeats)


@pytest.mark.parametrize("fill", [b"a", b"\0"])
@pytest.mark.parametrize("length", LENGTHS)
def test_one_odd_string_among_many(length, fill):
    for common in (b"", b"w" * 22, b"w" * 50, b"w" * 2000):
        check([common] * 41 + [fill * length] + [common] * 40)


def test_views_which_end_in_no_nul():
    text, cells = b"abcdef", (ffi.TF_TString * 40)()
    for i, cell in enumerate(cells):
        ffi.TF_StringAssignView(ctypes.byref(cell), text, i % 4)
    found = strings.from_cells(ctypes.addressof(cells), (10, 4))
    assert found.tolist() == [[b"", b"a", b"ab", b"abc"]] * 10


def test_kernels_see_the_same_strings_in_any_layout(tf_session):
    x = tf_session.perform(tm.placeholder(tm.string))
    words = np.array([b"%d" % n**5 for n in range(60)], object).reshape(6, 10).T
    doubled, equal = tf_session.perform(tm.run((x + x, x == words), {x: words}))
    assert doubled.tolist() == (words + words).tolist()
    assert equal.all()

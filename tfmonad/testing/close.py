"""Comparing nests of arrays."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfmonad import nest
from tfmonad.action import Action
from tfmonad.data import Array
from tfmonad.errors import BuildError
from tfmonad.graph.node import ControlNode
from tfmonad.graph.tensor import Tensor

_SHOWN_PLACES, _SHOWN_ELEMENTS = 10, 5


def assert_close(actual: Any, expected: Any, rtol: float = 1e-5, atol: float = 1e-6) -> None:
    """Assert that two nests have one structure, exactly the same shapes, and close numbers.

    Close means ``abs(actual - expected) <= atol + rtol * abs(expected)``. A NaN matches a NaN,
    strings must be equal, and a list of numbers may stand for an array. Dtypes are not compared.

    >>> from tfmonad.testing import assert_close
    >>> assert_close({"w": np.float32([0.1, 2])}, {"w": [0.1, 2]})
    >>> assert_close({"w": np.float32([0.1, 2])}, {"w": [0.1, 3]})
    Traceback (most recent call last):
    AssertionError: Not close, with rtol=1e-05 and atol=1e-06.
    actual['w']: 1 of 2 values differ
      at [1]: 2.0, expected 3.0 (off by 1)
    """
    __tracebackhide__ = True
    for leaf in nest.leaves((actual, expected)):
        if isinstance(leaf, Tensor | Action | ControlNode):
            raise BuildError(
                f"assert_close compares arrays, and {leaf!r} has no value until it is run. "
                "Pass the result of tm.evaluate, or of a session."
            )
    found = list(_differences(actual, expected, "actual", rtol, atol))
    if found:
        rest = len(found) - _SHOWN_PLACES
        lines = found[:_SHOWN_PLACES] + [f"... and in {rest} more places"] * (rest > 0)
        raise AssertionError("\n".join([f"Not close, with {rtol=} and {atol=}.", *lines]))


def _form(x: Any) -> type:
    if isinstance(x, Mapping):
        return dict
    return list if isinstance(x, list | tuple) else type(x)


def _differences(actual: Any, expected: Any, path: str, rtol: float, atol: float) -> Iterator[str]:
    unlike = f"{path}: {reprlib.repr(actual)}, expected {reprlib.repr(expected)}"
    if nest.is_leaf(actual) or nest.is_leaf(expected):
        a, e = _as_array(actual), _as_array(expected)
        if a is None or e is None:
            if a is not e or _form(actual) is not _form(expected) or actual != expected:
                yield unlike
        elif a.shape != e.shape:
            yield f"{path}: the shape is {list(a.shape)}, expected {list(e.shape)}"
        elif (a.dtype == object) != (e.dtype == object) and a.size:
            yield unlike
        else:
            yield from _unequal_elements(a, e, path, rtol, atol)
    elif _form(actual) is not _form(expected):
        yield f"{path}: a {type(actual).__name__}, expected a {type(expected).__name__}"
    elif _form(actual) is list and len(actual) != len(expected):
        yield f"{path}: the length is {len(actual)}, expected {len(expected)}"
    else:
        ours, theirs = dict(nest.labelled_parts(actual)), dict(nest.labelled_parts(expected))
        for step, part in ours.items():
            if step in theirs:
                yield from _differences(part, theirs[step], path + step, rtol, atol)
            else:
                yield f"{path}{step}: not expected"
        yield from (f"{path}{step}: missing" for step in theirs if step not in ours)


def _as_array(x: Any) -> Array | None:
    """Numbers as an array, strings as an array of `bytes` objects, and None for all else."""
    try:
        array = np.asarray(x)
    except ValueError:
        return None
    if array.dtype.kind not in "OSUT":
        return array
    array = np.asarray(x, object)  # NumPy's own string types drop trailing NULs.
    items = [item.encode() if isinstance(item, str) else item for item in array.flat]
    if all(isinstance(item, bytes) for item in items):
        return np.array(items, object).reshape(array.shape)
    return None


def _unequal_elements(a: Array, e: Array, path: str, rtol: float, atol: float) -> Iterator[str]:
    if object in (a.dtype, e.dtype):
        wrong, gaps = np.asarray(a != e), None
    else:
        # Wide enough for every int64, so that no difference wraps around or is rounded away.
        wide = np.clongdouble if "c" in (a.dtype.kind, e.dtype.kind) else np.longdouble
        x, y = a.astype(wide), e.astype(wide)
        with np.errstate(invalid="ignore"):
            wrong, gaps = ~np.isclose(x, y, rtol, atol, equal_nan=True), np.ravel(abs(x - y))
    places = np.flatnonzero(wrong)
    if not places.size:
        return
    if gaps is not None:
        places = places[np.argsort(-np.nan_to_num(gaps[places], nan=np.inf), kind="stable")]

    def compared(i: Any) -> str:
        gap = "" if gaps is None else f" (off by {float(gaps[i]):.3g})"
        return f"{a.flat[i]!s:.100}, expected {e.flat[i]!s:.100}{gap}"

    if not a.ndim:
        yield f"{path}: {compared(0)}"
        return
    head = f"{path}: {places.size} of {a.size} values differ"
    if places.size > _SHOWN_ELEMENTS:
        head += f"; the {'first' if gaps is None else 'worst'} are"
    lines = [
        f"  at {list(map(int, np.unravel_index(i, a.shape)))}: {compared(i)}"
        for i in places[:_SHOWN_ELEMENTS]
    ]
    yield "\n".join([head, *lines])

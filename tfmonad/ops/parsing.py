"""Decoding serialized ``tf.Example`` messages into tensors."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tfmonad import dtypes
from tfmonad.data import ShapeLike, as_shape, is_static, to_array
from tfmonad.dtypes import DType, DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply, convert

_STORED = (dtypes.float32, dtypes.int64, dtypes.string)


class FixedLenFeature(NamedTuple):
    """A feature of one shape in every record. With no `default_value`, each must have it.

    >>> tm.evaluate(ops.parse_example(b"", {"n": FixedLenFeature([], tm.int64, 7)}))
    {'n': np.int64(7)}
    """

    shape: ShapeLike
    dtype: DTypeLike
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of items of one shape, padded with `default_value` to the longest in the batch.

    >>> ops.parse_example([b""], {"xy": FixedLenSequenceFeature([2], tm.float32)})["xy"].shape
    (1, None, 2)
    """

    shape: ShapeLike
    dtype: DTypeLike
    allow_missing: bool = True
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """A list of any length, which is parsed into a `Sparse`.

    >>> ops.parse_example([b""], {"words": VarLenFeature(tm.string)})["words"].values.shape
    (None,)
    """

    dtype: DTypeLike


class Sparse(NamedTuple):
    """The `values` at `indices` of a tensor of `dense_shape`. It is a nest, so it can be fetched.

    >>> tm.evaluate(Sparse([[1]], [5], [3]).to_dense())
    array([0, 5, 0], dtype=int32)
    """

    indices: Any
    values: Any
    dense_shape: Any

    def to_dense(self, default_value: Any = None) -> AnyTensor:
        """The whole tensor, with `default_value` (zero, or the empty string) in the gaps."""
        values = convert(self.values)
        gap = _blank(values.dtype) if default_value is None else default_value
        return apply("SparseToDense", self.indices, self.dense_shape, values, gap)


def _blank(dtype: DType[Any]) -> Any:
    return b"" if dtype is dtypes.string else 0


def _dense(feature: Any, dtype: DType[Any]) -> tuple[tuple[Any, ...], AnyTensor]:
    """The shape and the default of a feature, as the op takes them."""
    shape: Any = as_shape([feature.shape] if isinstance(feature.shape, int) else feature.shape)
    if not is_static(shape):
        raise BuildError("Its shape must be fully known. For lists, use ops.VarLenFeature.")
    default = feature.default_value
    if hasattr(feature, "allow_missing"):
        if not feature.allow_missing:
            raise BuildError("A sequence that a record lacks is empty: pass allow_missing=True.")
        if 0 in shape:
            raise BuildError("The items of a sequence cannot be empty.")
        padding = convert(_blank(dtype) if default is None else default, dtype)
        return (None, *shape), apply("Reshape", padding, np.zeros(0, np.int32))
    if default is None:
        # An empty default is the op's way to say that the feature is required.
        return shape, convert(np.empty(0, dtype.dtype), dtype)
    if isinstance(default, Tensor):
        if default.dtype is not dtype:
            raise BuildError(f"It is {dtype}, but its default is {default.dtype}.")
        return shape, apply("Reshape", default, np.array(shape, np.int64))
    array = to_array(default, dtype)
    if array.ndim and array.size != math.prod(shape):
        raise BuildError(f"Its shape is {list(shape)}, but its default has {array.size} values.")
    return shape, convert(array.reshape(shape) if array.ndim else np.broadcast_to(array, shape))


def _described(feature: Any) -> tuple[Any, DType[Any]]:
    """A checked feature, ours or TensorFlow's, and its dtype."""
    if type(feature) is tuple and len(feature) in (2, 3):
        feature = FixedLenFeature(*feature)
    fixed = all(hasattr(feature, field) for field in FixedLenFeature._fields)
    if not fixed and getattr(feature, "_fields", None) != VarLenFeature._fields:
        raise BuildError(
            "Describe it with ops.FixedLenFeature(shape, dtype), ops.FixedLenSequenceFeature or "
            f"ops.VarLenFeature(dtype), not with {feature!r:.100}."
        )
    dtype = dtypes.as_dtype(feature.dtype)
    if dtype not in _STORED:
        raise BuildError(
            f"A tf.Example holds float32, int64 and string, but no {dtype}. Parse it as one of "
            "those, and then use ops.cast."
        )
    return feature, dtype


def parse_example(
    serialized: TensorLike, features: Mapping[str, Any], name: str | None = None
) -> dict[str, Any]:
    """The features of one serialized ``tf.Example``, or of a vector of them.

    `features` maps each key to a `FixedLenFeature`, a `FixedLenSequenceFeature` or a
    `VarLenFeature`: ours, or those of ``tf.io``. A pair ``(shape, dtype)`` is a fixed one.

    >>> from tfmonad import proto
    >>> record = proto.Example(features={"feature": {"n": {"int64_list": {"value": [4, 5]}}}})
    >>> tm.evaluate(ops.parse_example([record.SerializeToString()], {"n": ([2], tm.int64)}))
    {'n': array([[4, 5]])}
    """
    records = convert(serialized, dtypes.string)
    if records.dtype is not dtypes.string or (records.ndim or 0) > 1:
        raise BuildError(f"parse_example takes a string or a vector of them, not {records.spec}.")
    if not isinstance(features, Mapping) or not features:
        raise BuildError(
            "parse_example takes a dict such as {'label': ops.FixedLenFeature([], tm.int64)} "
            f"second, not {features!r:.100}."
        )
    dense: dict[str, tuple[tuple[Any, ...], AnyTensor]] = {}
    sparse: dict[str, DType[Any]] = {}
    for key, given in features.items():
        try:
            if not isinstance(key, str):
                raise BuildError("Its key must be a str.")
            feature, dtype = _described(given)
            if hasattr(feature, "shape"):
                dense[key] = _dense(feature, dtype)
            else:
                sparse[key] = dtype
        except BuildError as error:
            raise BuildError(f"parse_example, feature {key!r}: {error.message}") from None
    keys = [np.array(list(group), object) for group in ((), sparse, dense, ())]
    parsed = apply(
        "ParseExampleV2",
        records,
        *[convert(group, dtypes.string) for group in keys],
        [default for _, default in dense.values()],
        Tdense=[default.dtype for _, default in dense.values()],
        dense_shapes=[shape for shape, _ in dense.values()],
        num_sparse=len(sparse),
        sparse_types=list(sparse.values()),
        ragged_value_types=[],
        ragged_split_types=[],
        name=name,
    )
    found: dict[str, Any] = dict(zip(dense, parsed.dense_values, strict=True))
    found.update(zip(sparse, map(Sparse, *parsed[:3]), strict=True))
    return {key: found[key] for key in features}

"""Looking rows up in a table, which may be spread over several tensors."""

from collections.abc import Sequence

from tfmonad import dtypes
from tfmonad.data import compatible
from tfmonad.errors import BuildError
from tfmonad.graph.indexing import take
from tfmonad.graph.tensor import (
    AnyTensor,
    TensorLike,
    apply,
    convert,
    convert_together,
    holds_tensor,
)
from tfmonad.nn.operands import integers
from tfmonad.ops.arguments import size_of
from tfmonad.ops.array import cast


def embedding_lookup(
    params: TensorLike | Sequence[TensorLike], ids: TensorLike, name: str | None = None
) -> AnyTensor:
    """The rows `ids` of a table. The gradient reaches an optimizer as only those rows.

    A list of n tensors or arrays is a table in shards: row i is row ``i // n`` of shard ``i % n``.

    >>> even, odd = ops.constant([[0.0], [2.0]]), ops.constant([[1.0], [3.0]])
    >>> tm.evaluate(nn.embedding_lookup([even, odd], [3, 0])).tolist()
    [[3.0], [0.0]]
    """
    shards, ids = _shards(params), integers("embedding_lookup: ids", ids)
    count, first = len(shards), shards[0]
    if count == 1:
        return take(first, ids, 0, name)
    flat = ids if ids.ndim == 1 else apply("Reshape", ids, [-1])
    homes = cast(flat % count, dtypes.int32)
    places = apply("Range", 0, size_of(flat, 0), 1)
    rows = apply("DynamicPartition", flat // count, homes, num_partitions=count)
    found = [take(shard, some, 0) for shard, some in zip(shards, rows, strict=True)]
    joined = apply(
        "DynamicStitch", apply("DynamicPartition", places, homes, num_partitions=count), found
    )
    shape = apply("ConcatV2", [apply("Shape", ids), apply("Shape", joined)[1:]], 0)
    return apply("Reshape", joined, shape, name=name)


def _shards(params: TensorLike | Sequence[TensorLike]) -> list[AnyTensor]:
    if not isinstance(params, list | tuple):
        return [convert(params)]
    if not params:
        raise BuildError("embedding_lookup needs at least one shard.")
    if not holds_tensor(params) and not getattr(params[0], "ndim", 0):
        return [convert(params)]  # One table, written as nested lists.
    shards = convert_together(*params)
    rows = [None if shard.shape is None else shard.shape[1:] for shard in shards]
    if any(s.dtype is not shards[0].dtype for s in shards) or not all(
        compatible(row, rows[0]) for row in rows
    ):
        raise BuildError(
            "embedding_lookup: shards may differ only in their number of rows, but these are "
            f"{', '.join(str(shard.spec) for shard in shards)}."
        )
    return shards

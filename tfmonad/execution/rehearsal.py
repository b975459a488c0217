"""The guards once more, with the shapes that a run is fed, for nodes that they could not judge."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from tfmonad import origins
from tfmonad.data import Array
from tfmonad.errors import BuildError
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.outputs import Output
from tfmonad.native import folding, guards, operation
from tfmonad.native.specs import Spec, spec

_MAX_PASSED = 1024
_SHAPE_ONLY = frozenset({"Shape", "ShapeN", "Size", "Rank"})


def _in_doubt(node: Node) -> list[Output[Any]]:
    """The guarded inputs of which too little is known. A tensor's own shape is always sound."""
    return [
        x
        for position, demand in guards.demands(node.op)
        if demand.holds((x := node.args[position]).spec) is None and x.node.op not in _SHAPE_ONLY
    ]


def _integer_parents(node: Node) -> list[Node]:
    return [] if node.op in _SHAPE_ONLY else [x.node for x in node.args if x.dtype.is_integer]


class Rehearsal:
    """Follows the feeds' shapes, and the values of those that are sizes, to the guarded nodes."""

    def __init__(self, guarded: Sequence[Node], feeds: Sequence[Output[Any]]) -> None:
        doubts = [x for node in guarded for x in _in_doubt(node)]
        self._guarded, self._feeds = guarded, feeds
        self._nodes = ancestors((x.node for x in doubts), control=False)
        sizes = ancestors((x.node for x in doubts if x.dtype.is_integer), _integer_parents)
        serials = {node.serial for node in sizes}
        self._sizes = [i for i, x in enumerate(feeds) if x.node.serial in serials]
        self._passed: set[tuple[Any, ...]] = set()
        self.stacked = 0
        """How many of the last feeds have a row for each of many runs."""

    @classmethod
    def of(cls, nodes: Sequence[Node], feeds: Sequence[Output[Any]]) -> "Rehearsal | None":
        """The rehearsal that these nodes need. Nearly all need none."""
        demands = guards.demands
        guarded = [n for n in nodes if demands(n.operation.type) and _in_doubt(n)] if feeds else []
        return cls(guarded, feeds) if guarded else None

    def check(self, arrays: Sequence[Array]) -> None:
        """Refuse feeds that would abort the process. Those like earlier ones pass at once."""
        arrays = arrays[: len(self._feeds)]  # The count of many runs is no feed of theirs.
        if not self.stacked:
            return self._check_one(arrays)
        first = len(arrays) - self.stacked
        # All rows have one shape, so one stands for the rest, unless their values are sizes.
        count = None if any(i >= first for i in self._sizes) else 1
        for rows in islice(zip(*arrays[first:], strict=True), count):
            self._check_one([*arrays[:first], *map(np.asarray, rows)])

    def _check_one(self, arrays: Sequence[Array]) -> None:
        values = {
            i: tuple(arrays[i].ravel().tolist())
            for i in self._sizes
            if folding.carries_value(spec(self._feeds[i].dtype, arrays[i].shape))
        }
        key = (*[array.shape for array in arrays], *values.values())
        if key in self._passed:
            return
        known: dict[int, tuple[Spec, ...]] = {
            x.node.serial: (spec(x.dtype, array.shape, values.get(i)),)
            for i, (x, array) in enumerate(zip(self._feeds, arrays, strict=True))
        }
        for node in self._nodes:
            if any(x.node.serial in known for x in node.args) and (found := _outputs(node, known)):
                known[node.serial] = found
        for node in self._guarded:
            try:
                guards.check_inputs(node.op, _inputs(node, known))
            except BuildError as error:
                raise BuildError(
                    f"With these feeds, {error.message}\nThe failing node is {node.name!r}, "
                    f"made at {origins.describe(node.origin)}"
                ) from None
        if len(self._passed) >= _MAX_PASSED:
            self._passed.clear()
        self._passed.add(key)


def _inputs(node: Node, known: dict[int, tuple[Spec, ...]]) -> tuple[Spec, ...]:
    return tuple(
        known[x.node.serial][x.index] if x.node.serial in known else x.spec for x in node.args
    )


def _outputs(node: Node, known: dict[int, tuple[Spec, ...]]) -> tuple[Spec, ...]:
    """The outputs that follow from what is now known, or none if that tells nothing."""
    made = node.operation
    # What lies beyond a Switch may never run.
    if made.functions or made.type.endswith(("Switch", "Merge")):
        return ()
    try:
        return operation.infer(made, _inputs(node, known))
    except BuildError:  # The run will fail here, and report it.
        return ()

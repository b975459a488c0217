"""Feeds: the data for a run, checked against the tensors that it stands in for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import attrs
import numpy as np

from tfmonad import origins
from tfmonad.action import Action
from tfmonad.data import Array, as_int, compatible, show_shape, to_array
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Value
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output, Stored, output_key
from tfmonad.graph.tensor import Tensor
from tfmonad.native import inference


@attrs.frozen(eq=False)
class Feed:
    """A tensor, or its name, with the data that it has in one run.

    >>> tm.feed("x", [1, 2])
    Feed(tensor='x', data=[1, 2])
    """

    tensor: Tensor[Value, Any] | str
    data: Any


class _FeedDict(Protocol):
    """A dict of feeds in a variable, whose keys have one dtype. `Mapping` would refuse it."""

    def items(self) -> Iterable[tuple[Tensor[Value, Any] | str, Any]]: ...


class _MixedFeedDict(Protocol):
    """The same with keys of several dtypes, which mypy takes for ``object``."""

    def __getitem__(self, key: object, /) -> Any: ...


_Keyed = Mapping[Tensor[Value, Any] | str, Any] | _FeedDict | _MixedFeedDict
Feeds = _Keyed | Sequence[Feed] | Feed | None


def feed(tensor: Tensor[Value, Any] | str, data: Any) -> Feed:
    """Pair a rendered tensor with its data. A list of these can stand for a dict of feeds.

    >>> tm.run_session(tm.placeholder(tm.int32).bind(lambda x: tm.run(x + 1, [tm.feed(x, 2)])))
    np.int32(3)
    """
    if not isinstance(tensor, Value | str):
        raise _not_feedable(tensor)
    return Feed(tensor, data)


def split(feeds: Any) -> tuple[list[Any], list[Any]]:
    """The tensors in any form of feeds, and the data for each."""
    if feeds is None:
        return [], []
    if isinstance(feeds, (dict, Mapping)):  # To name dict first spares a slow test.
        return list(feeds), list(feeds.values())
    items = [feeds] if isinstance(feeds, Feed) else feeds
    if not isinstance(items, list | tuple) or not all(isinstance(item, Feed) for item in items):
        hint = " To fetch several tensors, write tm.run((a, b))." * isinstance(feeds, Tensor)
        raise BuildError(
            f"Feeds are a dict {{tensor: data}} or a list of tm.feed, not {feeds!r:.100}.{hint}"
        )
    return [item.tensor for item in items], [item.data for item in items]


def fed_output(draft: Draft, x: Any) -> Output[Any]:
    """The output that a key of the feeds stands for. For a variable, that is its handle."""
    if isinstance(x, Output):
        return draft.own(x)
    if isinstance(x, str):
        return draft.find_tensor(x)
    if isinstance(x, Stored):
        return draft.own(x.handle)
    raise _not_feedable(x)


def _not_feedable(x: Any) -> BuildError:
    hint = "Make a tm.placeholder, or render the expression first: x = yield from tm.render(x)."
    if isinstance(x, Action):
        hint = "Bind it first: x = yield from action."
    return BuildError(f"Only a rendered tensor or its name can be fed, not {x!r:.100}. {hint}")


class Slot:
    """What one fed tensor accepts. With `stacked`, the data has one more axis, in front."""

    def __init__(self, output: Output[Any], stacked: bool = False) -> None:
        self.output = output
        self.dtype, shape = output.spec.held or (output.dtype, output.shape)
        self.shape = (None, *shape) if stacked and shape is not None else shape
        self._numpy = None if self.dtype.kind == "S" else self.dtype.dtype
        self._accepted: tuple[int, ...] | None = None

    def clean(self, data: Any) -> Array:
        """`data` as an array of the tensor's dtype and shape."""
        if data.__class__ is not np.ndarray or data.dtype is not self._numpy:
            try:
                data = to_array(data, self.dtype)
            except BuildError as error:
                raise self._refusal(error.message) from None
        if data.shape != self._accepted:
            if not compatible(data.shape, self.shape):
                wanted, given = show_shape(self.shape), show_shape(data.shape)
                raise self._refusal(f"It needs the shape {wanted}, but the data has {given}.")
            self._accepted = data.shape
        return data

    def _refusal(self, reason: str) -> BuildError:
        x = self.output
        return BuildError(
            f"Cannot feed {x.name!r} ({self.dtype}). {reason}\n"
            f"It was made at {origins.describe(x.node.origin)}"
        )


def check_free(fed: Output[Any], nodes: Sequence[Node]) -> None:
    """Refuse to feed a tensor whose known value has fixed the shape of one of `nodes`."""
    vague = {fed.key}
    for node in nodes:
        operation = node.operation
        if not operation.functions and any(x.key in vague for x in node.args):
            inputs = tuple(x.spec.plain if x.key in vague else x.spec for x in node.args)
            loose = inference.infer(operation.type, operation.wire, inputs)
            exact = inference.infer(
                operation.type, operation.wire, tuple(x.spec for x in node.args)
            )
            if [x.shape for x in loose] != [x.shape for x in exact]:
                raise BuildError(
                    f"Cannot feed {fed.name!r}: its value has fixed the shape of {node.name!r}, "
                    f"made at {origins.describe(node.origin)}\nUse a tm.placeholder in its place."
                )
            vague.update(output_key(node, i) for i, x in enumerate(operation.outputs) if x.value)


def row_count(slots: Sequence[Slot], arrays: Sequence[Array], times: Any) -> int:
    """The number of runs that the arrays of `over` and `times` agree on."""
    counts = {}
    for slot, array in zip(slots, arrays, strict=True):
        if not array.ndim:
            raise BuildError(f"over needs a row per run for {slot.output.name!r}, not one scalar.")
        counts[f"{slot.output.name!r} has {len(array)} rows"] = len(array)
    if times is not None:
        count = as_int(times)
        if count is None or not 0 <= count < 2**31:
            raise BuildError(f"times is a count from 0 to 2**31 - 1, not {times!r:.100}.")
        counts[f"times is {count}"] = count
    if not counts:
        raise BuildError("run_many needs over={tensor: rows}, or times=.")
    if len(set(counts.values())) > 1:
        raise BuildError(f"The lengths given to run_many differ: {', '.join(counts)}.")
    return next(iter(counts.values()))

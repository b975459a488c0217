"""Refusals of nodes that the runtime would answer by aborting the process, or by hanging."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tfmonad import dtypes
from tfmonad.data import MAX_ELEMENTS, is_static
from tfmonad.errors import BuildError
from tfmonad.native import functions
from tfmonad.native.registry import op_info
from tfmonad.native.specs import Spec

MAX_OUTPUTS = 100_000
MAX_TEXT_WIDTH = 100_000
_INT32 = 2**31 - 1


class Demand(NamedTuple):
    """What an input must be. `holds` gives None while too little is known to tell."""

    wanted: str
    holds: Callable[[Spec], bool | None]


def _rank(rank: int) -> Demand:
    return Demand(f"have rank {rank}", lambda x: None if x.shape is None else len(x.shape) == rank)


def _sizes(least: int) -> Demand:
    def holds(x: Spec) -> bool | None:
        known = [n for n in x.value or () if n is not None]
        if any(n < least for n in known) or math.prod(filter(None, known)) > MAX_ELEMENTS:
            return False
        return True if x.value and len(known) == len(x.value) else None

    return Demand(f"be sizes of at least {least}, whose product is at most 2**56", holds)


def _has_elements(x: Spec) -> bool | None:
    return False if 0 in (x.shape or ()) else is_static(x.shape) or None


def _has_channels(x: Spec) -> bool | None:
    return None if not x.shape or x.shape[-1] is None else x.shape[-1] > 0


_FILLED = Demand("not be empty", _has_elements)
_NO_SCALAR = Demand("not be a scalar", lambda x: None if x.shape is None else bool(x.shape))
_INT32_ONLY = Demand("be int32", lambda x: x.dtype is dtypes.int32)
_CONV_2D = r"(Conv2D|DepthwiseConv2dNative)Backprop\w+"

# Patterns for the op and for the input, and what that input must be.
_INPUTS: list[tuple[str, str, Demand]] = [
    (r"I?RFFT(\dD|ND)?", "fft_length", _sizes(1)),
    (r"(Conv|DepthwiseConv)\w*", "filter", _FILLED),
    (r"(Conv|DepthwiseConv)\w*", "input", Demand("not have an empty last axis", _has_channels)),
    (r"(Conv|DepthwiseConv)\w*", "filter_sizes", _sizes(1)),
    (r"(Conv|DepthwiseConv)\w*", "input_sizes", _sizes(0)),
    (r"(Conv|DepthwiseConv)\w*", "input_sizes|filter_sizes", _rank(1)),
    (r"Conv3DBackpropInputV2", "input_sizes", _INT32_ONLY),
    (_CONV_2D, "input|filter|out_backprop", _rank(4)),
    (r"Conv3DBackprop\w+", "input|filter|out_backprop", _rank(5)),
    ("AvgPool3DGrad", "grad", _rank(5)),
    ("AvgPoolGrad", "grad", _rank(4)),
    (r"\w*ScatterNd\w*|TensorScatter\w+", "indices", _NO_SCALAR),
    (r"QueueDequeue(Many|UpTo)\w*", "n", _rank(0)),
    ("TensorListGetItem", "index", _rank(0)),
    (r"\w*Apply(Add|Power)Sign", "sign_decay", _rank(0)),
    ("SplitV", "size_splits", _rank(1)),
]
# Patterns for the op and for an attribute of integers, and the least and the most that each may be.
_ATTRIBUTES: list[tuple[str, str, int, int]] = [
    (r"\w*(Conv|Pool|Dilation|Patches)\w*", "strides|ksizes?|dilations|rates", 1, _INT32),
    ("AsString", "precision|width", -_INT32, MAX_TEXT_WIDTH),
]


@functools.cache
def demands(op: str) -> tuple[tuple[int, Demand], ...]:
    """The positions of the inputs of `op` that are guarded, each with what it must be."""
    return tuple(
        (position, demand)
        for ops, names, demand in _INPUTS
        if re.fullmatch(ops, op)
        for position, arg in enumerate(op_info(op).inputs)
        if re.fullmatch(names, arg.name)
    )


@functools.cache
def _bounds(op: str) -> tuple[tuple[str, int, int], ...]:
    info = op_info(op)
    counts = {arg.number_attr for arg in info.outputs} - info.inferred - {""}
    bounds = [(name, 0, MAX_OUTPUTS) for name in sorted(counts)]
    for ops, names, least, most in _ATTRIBUTES:
        if re.fullmatch(ops, op):
            bounds += [(name, least, most) for name in info.attrs if re.fullmatch(names, name)]
    return tuple(bounds)


@functools.cache
def _lengths(op: str) -> tuple[tuple[str, int], ...]:
    """The attributes that have an item for each axis of an image or a volume."""
    if not re.fullmatch(r"(Conv[23]D|DepthwiseConv2d|(Max|Avg)Pool)\w*", op):
        return ()
    names = [name for name in ("strides", "dilations", "ksize") if name in op_info(op).attrs]
    return tuple((name, 5 if "3D" in op else 4) for name in names)


@functools.cache
def variable_types(op: str) -> tuple[str, ...]:
    """The attributes of `op` that must be the dtype of the variables that it is given."""
    if not any(channel == "variable" for _, channel, _ in functions.accesses(op, ())):
        return ()
    attrs = op_info(op).attrs
    return tuple(name for name in ("dtype", "T") if name in attrs and attrs[name].kind == "type")


def check(op: str, attrs: Callable[[], Mapping[str, Any]], inputs: Sequence[Spec]) -> None:
    """Refuse a node that is known to be fatal. Some abort as soon as their shapes are inferred."""
    for name, least, most in _bounds(op):
        value = attrs().get(name)
        items = value if isinstance(value, tuple) else (value,)
        if any(isinstance(n, int) and not least <= n <= most for n in items):
            raise BuildError(f"{op}: {name} must be from {least} to {most}, not {value}.")
    for name, length in _lengths(op):
        if isinstance(value := attrs().get(name), tuple) and len(value) != length:
            raise BuildError(f"{op}: {name} must have {length} items, not {list(value)}.")
    for name in variable_types(op):
        for x in inputs:
            if x.held and attrs().get(name) is not x.held[0]:
                raise BuildError(
                    f"{op}: a variable is {x.held[0]}, but {name} is {attrs().get(name)}."
                )
    check_inputs(op, inputs)


def check_inputs(op: str, inputs: Sequence[Spec]) -> None:
    """Refuse inputs that are known to fail one of the op's `demands`."""
    for position, demand in demands(op):
        if position < len(inputs) and demand.holds(x := inputs[position]) is False:
            shown = f"{x} {list(x.value)}" if x.value else x
            name = op_info(op).inputs[position].name
            raise BuildError(f"{op}: {name} must {demand.wanted}, but it is {shown}.")

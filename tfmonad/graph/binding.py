"""Matching an op's arguments to its definition: dtypes, list lengths, and data as constants."""

import functools
from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.data import has_dtype, to_array
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError
from tfmonad.native import attributes, guards, operation
from tfmonad.native.operation import Operation
from tfmonad.native.registry import Arg, OpInfo, op_info
from tfmonad.native.specs import REF, VARIABLE, Spec, handle_of, spec

Operand = Any
"""A tensor's `Spec`, or Python or NumPy data."""


def bind(
    info: OpInfo, groups: Sequence[Sequence[Operand]], given: Mapping[str, Any]
) -> tuple[Operation, list[Operation | None]]:
    """The operation for one group of operands per input, and the constants for any data."""
    attrs = dict(given)
    for arg, group in zip(info.inputs, groups, strict=True):
        if arg.number_attr:
            _settle_length(info, arg, len(group), attrs)
    _settle_dtypes(info, groups, attrs)
    specs: list[Spec] = []
    constants: list[Operation | None] = []
    for arg, group in zip(info.inputs, groups, strict=True):
        wanted = [arg.dtype or attrs.get(arg.type_attr)] * len(group)
        if arg.type_list_attr in attrs:
            wanted = [dtypes.as_dtype(dtype) for dtype in attrs[arg.type_list_attr]]
            if len(wanted) != len(group):
                raise BuildError(
                    f"{info.name}: {arg.name} needs {len(wanted)} tensors, not {len(group)}."
                )
        for x, dtype in zip(group, wanted, strict=True):
            constant = None if isinstance(x, Spec) else _constant(info, arg, x, dtype)
            constants.append(constant)
            specs.append(_checked(info, groups, arg, constant.outputs[0] if constant else x, dtype))
            if constant and info.name == "Range" and specs[-1].dtype.is_floating:
                # The one op whose shape depends on the values of floats.
                specs[-1] = spec(specs[-1].dtype, specs[-1].shape, tuple(np.ravel(x).tolist()))
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = [x.dtype for x in specs[len(specs) - len(group) :]]
    return operation.complete(operation.make(info.name, attrs, ()), tuple(specs)), constants


def _settle_length(info: OpInfo, arg: Arg, length: int, attrs: dict[str, Any]) -> None:
    minimum = info.attrs[arg.number_attr].minimum or 0
    if length < minimum:
        raise BuildError(f"{info.name}: {arg.name} needs at least {minimum} tensors, not {length}.")
    if attrs.setdefault(arg.number_attr, length) != length:
        raise BuildError(
            f"{info.name}: {arg.name} has {length} tensors, but must have as many as the op's "
            f"other lists: {attrs[arg.number_attr]}."
        )


def _settle_dtypes(
    info: OpInfo, groups: Sequence[Sequence[Operand]], attrs: dict[str, Any]
) -> None:
    """Give each type attribute the dtype of its variable or tensors, or else of its data."""
    users: dict[str, list[Operand]] = {}
    for arg, group in zip(info.inputs, groups, strict=True):
        if arg.type_attr:
            users.setdefault(arg.type_attr, []).extend(group)
        elif arg.dtype is dtypes.resource:
            for x in group:
                _adopt_variable(info, x, attrs)
    for name, operands in users.items():
        allowed = attributes.allowed_values(info.attrs[name])
        tensors = [x for x in operands if isinstance(x, Spec)]
        if name in attrs:
            dtype = dtypes.as_dtype(attrs[name])
        elif tensors:
            dtype = tensors[0].dtype
        elif operands:
            dtype = natural_dtype(operands, allowed)
        else:
            continue
        if allowed and dtype not in allowed:
            takers = " and ".join(arg.name for arg in info.inputs if arg.type_attr == name)
            raise BuildError(
                f"{_call(info, groups)}: {takers} cannot be {dtype}. The op accepts "
                f"{', '.join(map(str, allowed))}. Convert with ops.cast."
            )
        attrs[name] = dtype


def _adopt_variable(info: OpInfo, x: Operand, attrs: dict[str, Any]) -> None:
    """An op on a variable works in the variable's dtype."""
    if not isinstance(x, Spec) or not (x.mutability == VARIABLE or x.held):
        return
    for name in guards.variable_types(info.name):
        attrs.setdefault(name, x.held[0] if x.held else x.dtype)


def natural_dtype(operands: Sequence[Any], allowed: Sequence[DType[Any]] = ()) -> DType[Any]:
    """The dtype for data that stands beside no tensor: that of its arrays, or of its numbers."""
    typed = [x for x in operands if has_dtype(x)]
    arrays = [to_array(x) for x in typed or operands]
    found = [dtypes.as_dtype(array.dtype) for array in arrays]
    if typed and len(set(found)) > 1 and all(d.kind in "biufc" and d != "bfloat16" for d in found):
        dtype = dtypes.as_dtype(np.result_type(*[array.dtype for array in arrays]))
    else:
        dtype = max(found, key=lambda d: ("biufc".find(d.kind), d.dtype.itemsize))
    empty = not typed and not any(array.size for array in arrays)
    if allowed and dtype not in allowed and (dtype.is_integer or empty):
        # Indices come in every width, and `sqrt(4)` can only mean floats.
        choices: list[DType[Any]] = [dtypes.int32, dtypes.int64]
        choices += [dtypes.float32] * (not typed)
        return next((choice for choice in choices if choice in allowed), dtype)
    return dtype


def _constant(info: OpInfo, arg: Arg, x: Any, dtype: DType[Any] | None) -> Operation:
    try:
        array = to_array(x, dtype)
        return operation.constant(array, dtype or dtypes.as_dtype(array.dtype))
    except BuildError as error:
        hint = " Convert the tensor with ops.cast." * error.message.endswith("its fraction.")
        raise type(error)(f"{info.name}, argument {arg.name}: {error.message}{hint}") from None


def _checked(
    info: OpInfo, groups: Sequence[Sequence[Operand]], arg: Arg, x: Spec, dtype: DType[Any] | None
) -> Spec:
    """The spec of what the node will get for `x`."""
    if arg.is_ref and x.mutability != REF:
        raise BuildError(
            f"{_call(info, groups)}: {arg.name} must be an old-style reference, as VariableV2 "
            "gives. For a tfmonad variable, use tm.assign or the op's Resource form."
        )
    if x.mutability == VARIABLE and arg.dtype is dtypes.resource:
        return handle_of(x)
    if dtype is not None and x.dtype is not dtype:
        raise BuildError(
            f"{_call(info, groups)}: {arg.name} must be {dtype}, not {x.dtype}. Tensors are never "
            "cast silently: convert one with ops.cast."
        )
    return x.plain if x.mutability and not arg.is_ref else x


def _call(info: OpInfo, groups: Sequence[Sequence[Operand]]) -> str:
    shown = [repr(x) if isinstance(x, Spec) else type(x).__name__ for g in groups for x in g]
    return f"{info.name}({', '.join(shown[:8])}{', ...' * (len(shown) > 8)})"


@functools.cache
def _record(op: str) -> Any:
    return namedtuple(op.lstrip("_"), [arg.name for arg in op_info(op).outputs], rename=True)


def structured(operation: Operation, outputs: Sequence[Any]) -> Any:
    """A node's outputs as its op groups them: a tensor, a list, or a named tuple of those."""
    groups, start = [], 0
    for arg in op_info(operation.type).outputs:
        if arg.is_list:
            length = operation.attrs[arg.number_attr or arg.type_list_attr]
            end = start + (length if arg.number_attr else len(length))
            groups.append(list(outputs[start:end]))
        else:
            end = start + 1
            groups.append(outputs[start])
        start = end
    return groups[0] if len(groups) == 1 else _record(operation.type)(*groups)

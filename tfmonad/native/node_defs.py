"""The checked operation in a ``NodeDef`` that was written elsewhere."""

import math
from typing import Any

from tfmonad import dtypes
from tfmonad.data import is_static
from tfmonad.errors import BuildError
from tfmonad.native import folding, literals, operation
from tfmonad.native.functions import Function
from tfmonad.native.operation import Operation
from tfmonad.native.registry import op_info
from tfmonad.native.specs import Spec, spec


def operation_of(
    message: Any, called: tuple[Function, ...], inputs: tuple[Spec, ...], back_edges: list[str]
) -> Operation:
    """The operation of a ``NodeDef``, which is stripped down to it."""
    for field in ("name", "input", "device", "experimental_debug_info", "experimental_type"):
        message.ClearField(field)
    # Colocation would name nodes that a run may not send. Recorded shapes are inferred anew,
    # except for those of function calls, which have no other source.
    for key in ("_class", *(() if called else ("_output_shapes",))):
        if key in message.attr:
            del message.attr[key]
    for key, attr in op_info(message.op).attrs.items():
        if key not in message.attr and attr.default is not None:
            message.attr[key].CopyFrom(attr.default)
    for key in (arg.number_attr for arg in op_info(message.op).inputs if arg.number_attr):
        # The runtime would make room for that many before it counts them.
        if key in message.attr and message.attr[key].i > len(inputs) + len(back_edges):
            raise BuildError(f"Its {key} is {message.attr[key].i}, which is more than its inputs.")
    wire = message.SerializeToString(deterministic=True)
    if message.op == "Const" and not inputs:
        return Operation("Const", wire, (_constant_spec(message),))
    made = operation.complete(
        Operation(message.op, wire, (), called), inputs + inputs[:1] * len(back_edges)
    )
    if not back_edges:
        return made
    # The later iterations of an old-style loop may bring any shape.
    message.input[:] = back_edges
    outputs = spec(inputs[0].dtype, None), made.outputs[1]
    return Operation(message.op, message.SerializeToString(deterministic=True), outputs)


def _constant_spec(message: Any) -> Spec:
    tensor = message.attr["value"].tensor
    output = spec(dtypes.from_number(tensor.dtype), literals.shape_from_proto(tensor.tensor_shape))
    if message.attr["dtype"].type != tensor.dtype or not is_static(output.shape):
        raise BuildError("The constant has no definite dtype and shape.")
    if folding.carries_value(output):
        values = literals.tensor_from_proto(tensor).ravel().tolist()
        return spec(output.dtype, output.shape, tuple(values))
    size = len(tensor.tensor_content) if output.dtype.kind not in "SV" else 0
    if size and size != math.prod(output.shape) * output.dtype.dtype.itemsize:  # type: ignore[arg-type]
        raise BuildError(f"The constant is {output}, but has {size} bytes.")
    return output
